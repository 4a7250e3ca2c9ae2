"""Checking the arguments that may be PackedBits, and taking them apart for the native code."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith._convert import to_array, to_out
from opsmith._typing import Array
from opsmith.binary._bits import PackedBits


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


def code_rows(operator: str, **operands: object) -> list[Any]:
    """Return two sets of codes as rows of bytes, if their lengths in bits are equal."""
    arrays, lengths = [], []
    for name, value in operands.items():
        rows, nbits = split(value, operator, name)
        if nbits is None:
            rows = to_array(rows, operator, name)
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


def per_channel(value: object, operator: str, name: str, weight: Any) -> Array | None:
    """Return a scale or a bias as float32, with a scalar repeated for each row of `weight`."""
    if value is None:
        return None
    array = to_array(value, operator, name)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{operator}: {name} must hold real numbers, got {array.dtype}")
    if array.ndim:
        return array.astype(np.float32, copy=False)
    shape = weight.shape if hasattr(weight, "shape") else to_array(weight, operator, "weight").shape
    return np.full(shape[:1], array, np.float32)


def check_out(out: object, shape: tuple[int, ...], dtype: type, operator: str) -> Array | None:
    """Apply the native operators' rules for `out` to one that NumPy fills."""
    if out is None:
        return None
    array = to_out(out, operator, "out")
    if array.shape != shape:
        raise ValueError(
            f"{operator}: out has shape {array.shape}, but the result has shape {shape}"
        )
    if array.dtype != dtype:
        raise TypeError(
            f"{operator}: out has dtype {array.dtype}, but the result has dtype {np.dtype(dtype)}"
        )
    return array
