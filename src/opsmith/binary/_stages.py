"""The separate steps of a binary product: binarise, pack, XNOR and popcount."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opsmith._convert import to_array
from opsmith._typing import Array, Operand
from opsmith.binary._bits import PackedBits, used_bits, wrap
from opsmith.binary._operands import check_out, require_packed
from opsmith.ffi import get_function

_pack: Callable[..., Array] = get_function("binary.pack")
_popcount: Callable[..., Array] = get_function("binary.popcount")


def binarize(x: Operand, *, device: str | None = None, out: Array | None = None) -> Any:
    """Return `x >= 0`: True for -0.0 and False for NaN. Bools stay as they are.

    >>> binarize([-1.5, -0.0, 2.0])
    array([False,  True,  True])
    """
    array = to_array(x, "binarize", "x")
    if array.dtype.kind not in "bif":
        raise TypeError(f"binarize: x must hold signed numbers or bools, got {array.dtype}")
    target = check_out(out, array.shape, np.bool_, "binarize")
    compare = np.not_equal if array.dtype.kind == "b" else np.greater_equal
    return compare(
        array, array.dtype.type(0), out=np.empty(array.shape, bool) if out is None else target
    )


def pack(x: Operand, axis: int = -1, *, device: str | None = None) -> PackedBits:
    """Pack the signs along `axis`. True, or x >= 0, is +1; the rest is -1.

    Unsigned input is refused, since all of it would be +1. Dense layers and search want the last
    axis packed, and convolution axis 1.

    >>> pack([1.0, -2.0, -3.0]).to_bytes()
    array([128], dtype=uint8)
    """
    array = x if type(x) is np.ndarray else to_array(x, "pack", "x")
    return wrap(_pack(array, axis, None), array.shape[axis], int(axis) % array.ndim)


def unpack(bits: PackedBits, *, device: str | None = None, out: Array | None = None) -> Any:
    """Return the signs as int8 +1 and -1, in the shape that was packed.

    >>> unpack(pack([True, False]))
    array([ 1, -1], dtype=int8)
    """
    bits = require_packed(bits, "unpack", "bits")
    target = check_out(out, bits.shape, np.int8, "unpack")
    ones = np.unpackbits(bits.to_bytes(), bits.axis, bits.nbits).view(np.int8)
    ones += ones
    return np.subtract(ones, 1, out=ones if out is None else target)


def xnor(a: PackedBits, b: PackedBits, *, device: str | None = None) -> PackedBits:
    """Multiply the signs. The other axes broadcast, so a matrix meets a vector.

    >>> unpack(xnor(pack([[1, -1], [-1, -1]]), pack([1, -1])))
    array([[ 1,  1],
           [-1,  1]], dtype=int8)
    """
    a, b = require_packed(a, "xnor", "a"), require_packed(b, "xnor", "b")
    if a.nbits != b.nbits:
        raise ValueError(f"xnor: a has {a.nbits} bits a row, but b has {b.nbits}")
    if a.axis - a.ndim != b.axis - b.ndim:
        raise ValueError(
            f"xnor: a of shape {a.shape} is packed on axis {a.axis} and b of shape {b.shape} on "
            f"axis {b.axis}, which do not line up"
        )
    smaller, larger = (a, b) if a.nbytes < b.nbytes else (b, a)
    try:
        rows = np.bitwise_xor(larger._bytes, smaller._bytes ^ used_bits(a.nbits), order="C")
    except ValueError:
        raise ValueError(
            f"xnor: a of shape {a.shape} and b of shape {b.shape} do not broadcast"
        ) from None
    return wrap(rows, a.nbits, max(a.axis, b.axis))


def popcount(
    bits: PackedBits, *, signed: bool = False, device: str | None = None, out: Array | None = None
) -> Any:
    """Count the ones along the packed axis, as int32; if `signed`, the ones minus the zeros.

    >>> popcount(pack([[1, 1, -1]]), signed=True)
    array([1], dtype=int32)
    """
    bits = require_packed(bits, "popcount", "bits")
    return _popcount(bits._bytes, bits._nbits, signed, out)
