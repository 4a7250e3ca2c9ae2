"""Checking the arguments that may be PackedBits, and taking them apart for the native code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opsmith._convert import check_fit, to_array, to_out
from opsmith._typing import Array
from opsmith.binary._bits import PackedBits
from opsmith.devices._arrays import is_device_array


def device_runner(device: object, *operands: object) -> Callable[..., Any] | None:
    """Return `_on_device.run`, unless this is work for the CPU on the host's memory."""
    if device is None or (isinstance(device, str) and device == "cpu"):
        for value in operands:
            array = value._bytes if type(value) is PackedBits else value
            if array is not None and type(array) is not np.ndarray and is_device_array(array):
                break
        else:
            return None
    from opsmith.binary._on_device import run

    return run


def check_signed(dtype: np.dtype[Any], operator: str, name: str) -> None:
    if dtype.kind == "u":
        raise TypeError(
            f"{operator}: {name} has dtype {dtype}, whose values are all >= 0; pass signed numbers "
            f"or bools, or for bits that are already packed, PackedBits.from_bytes({name})"
        )
    if dtype.kind not in "bif" or dtype.itemsize > 8:
        raise TypeError(
            f"{operator}: {name} must hold bools, signed integers or floats of up to 64 bits, "
            f"got {dtype}"
        )


def require_packed(value: object, operator: str, name: str) -> PackedBits:
    if not isinstance(value, PackedBits):
        raise TypeError(
            f"{operator}: {name} must be PackedBits, from binary.pack or PackedBits.from_bytes, "
            f"got {type(value).__name__}"
        )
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


def code_rows(operator: str, convert: Callable[..., Any], **operands: object) -> list[Any]:
    """Return two sets of codes as rows of bytes, if their lengths in bits are equal."""
    arrays, lengths = [], []
    for name, value in operands.items():
        rows, nbits = split(value, operator, name)
        if nbits is None:
            if type(rows) is not np.ndarray:
                rows = convert(rows, operator, name)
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


def per_channel(value: object, operator: str, name: str, weight: Any = None) -> Array | None:
    """Return a scale or a bias as float32, with a scalar repeated for each row of any `weight`."""
    if value is None:
        return None
    array = value if type(value) is np.ndarray else to_array(value, operator, name)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{operator}: {name} must hold real numbers, got {array.dtype}")
    if array.ndim or weight is None:
        return array.astype(np.float32, copy=False)
    if not isinstance(shape := getattr(weight, "shape", None), tuple):
        shape = to_array(weight, operator, "weight").shape
    return np.full(shape[:1], array, np.float32)


def check_out(out: object, shape: tuple[int, ...], dtype: type, operator: str) -> Array | None:
    """Apply the native operators' rules for `out` to one that NumPy fills."""
    if out is None:
        return None
    array = to_out(out, operator, "out")
    check_fit(array, shape, np.dtype(dtype), operator)
    return array
