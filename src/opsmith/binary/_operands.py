"""Checking the arguments that may be PackedBits, and taking them apart for the native code."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith._core.convert import check_fit, to_input, to_out
from opsmith._core.declaration import NoGradient
from opsmith._core.described import Described
from opsmith._core.dtypes import kind_of
from opsmith.binary._bits import PackedBits

ON_SIGNS = NoGradient("a sign's is zero; train with `opsmith.autograd.sign` and the `npx` layers")


def check_signed(dtype: np.dtype[Any], operator: str, name: str) -> None:
    if dtype.kind == "u":
        raise TypeError(
            f"{operator}: {name} has dtype {dtype}, whose values are all >= 0; pass signed numbers "
            f"or bools, or for bits that are already packed, PackedBits.from_bytes({name})"
        )
    if kind_of(dtype) not in "bif" or dtype.itemsize > 8:
        raise TypeError(
            f"{operator}: {name} must hold bools, signed integers or floats of up to 64 bits, "
            f"got {dtype}"
        )


def require_packed(value: object, operator: str, name: str) -> PackedBits:
    if not isinstance(value, PackedBits):
        got = "an array" if isinstance(value, np.ndarray | Described) else type(value).__name__
        raise TypeError(
            f"{operator}: {name} must be PackedBits, from binary.pack or PackedBits.from_bytes, "
            f"got {got}"
        )
    to_input(value._bytes, operator, name)  # It refuses bits that are on a device.
    return value


def split(value: Any, operator: str, name: str, axis: int | None = None) -> tuple[Any, int | None]:
    """Return the bytes and the bit count of PackedBits, or anything else and None.

    The bits must be packed on `axis`, by default the last.
    """
    if not isinstance(value, PackedBits):
        return value, None
    wanted = value._bytes.ndim - 1 if axis is None else axis
    if value._axis != wanted:
        raise ValueError(
            f"{operator}: {name} of shape {value.shape} must be packed on axis {wanted}, "
            f"but is packed on axis {value._axis}"
        )
    return value._bytes, value._nbits


def xnor_axis(a: PackedBits, b: PackedBits) -> int:
    """Return the packed axis of the result, if the operands broadcast."""
    if a._nbits != b._nbits:
        raise ValueError(f"xnor: a has {a.nbits} bits a row, but b has {b.nbits}")
    a_shape, b_shape = a._bytes.shape, b._bytes.shape
    if a._axis - len(a_shape) != b._axis - len(b_shape):
        raise ValueError(
            f"xnor: a of shape {a.shape} is packed on axis {a.axis} and b of shape {b.shape} on "
            f"axis {b.axis}, which do not line up"
        )
    for m, n in zip(a_shape[::-1], b_shape[::-1], strict=False):
        if m != n and m != 1 and n != 1:
            raise ValueError(
                f"xnor: a of shape {a.shape} and b of shape {b.shape} do not broadcast"
            )
    return max(a._axis, b._axis)


def code_rows(operator: str, **operands: object) -> list[Any]:
    """Return two sets of codes as rows of bytes, if their lengths in bits are equal."""
    arrays, lengths = [], []
    for name, value in operands.items():
        rows, nbits = split(value, operator, name)
        if nbits is None:
            rows = to_input(rows, operator, name)
            if rows.dtype != np.uint8:
                raise TypeError(
                    f"{operator}: {name} must be PackedBits, or uint8 rows as np.packbits makes "
                    f"them, got {rows.dtype}; binary.pack takes numbers and bools"
                )
            nbits = 8 * rows.shape[-1] if rows.ndim else None
        arrays.append(rows)
        lengths.append(nbits)
    if None not in lengths and lengths[0] != lengths[1]:
        first, second = operands
        raise ValueError(
            f"{operator}: {first} has {lengths[0]} bits a row, but {second} has {lengths[1]}"
        )
    return arrays


def per_channel(value: object, operator: str, name: str, weight: Any = None) -> Any:
    """Return a scale or a bias as float32, with a scalar repeated for each row of any `weight`."""
    if value is None:
        return None
    array = to_input(value, operator, name)
    if kind_of(array.dtype) not in "biuf":
        raise TypeError(f"{operator}: {name} must hold real numbers, got {array.dtype}")
    shape = array.shape
    if not shape and weight is not None:
        rows = weight if isinstance(weight, PackedBits) else to_input(weight, operator, "weight")
        shape = rows.shape[:1]
    if isinstance(array, Described):
        return Described(shape, np.float32)
    return array.astype(np.float32, copy=False) if array.ndim else np.full(shape, array, np.float32)


def check_out(out: object, shape: tuple[int, ...], dtype: type, operator: str) -> Array | None:
    """Apply the native operators' rules for `out` to one that NumPy fills."""
    if out is None:
        return None
    array = to_out(out, operator, "out")
    check_fit(array, shape, np.dtype(dtype), operator)
    return array
