"""From values to levels and back: a value is `(level - zero_point) * scale`."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._ir.dtypes import dtype_of
from opsmith.onnx._nodes.arguments import checked_axis
from opsmith.onnx._nodes.casts import cast
from opsmith.onnx._running.registry import computes

QUANTISE = ("QuantizeLinear", "com.microsoft.QuantizeLinear")
DEQUANTISE = ("DequantizeLinear", "com.microsoft.DequantizeLinear")
_UINT8 = np.dtype(np.uint8)


@cache
def level_range(dtype: np.dtype[Any]) -> tuple[int, int] | None:
    """Return the first and last levels of an integer type, and None for any other."""
    sign, found, bits = dtype.name.partition("int")
    if not found:
        return None
    count = 1 << int(bits)
    return (0, count - 1) if sign else (-count // 2, count // 2 - 1)


@computes(*QUANTISE)
def quantise(
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Any:
    dtype = dtype_of(output_dtype) if output_dtype else _UINT8
    if zero_point is not None:
        if output_dtype and zero_point.dtype != dtype:
            raise TypeError(f"the zero point must be {dtype}, as output_dtype is")
        dtype = zero_point.dtype
        zero_point = _spread("the zero point", zero_point, x.shape, axis, block_size)
    scale = _spread("the scale", scale, x.shape, axis, block_size)
    if precision:
        ratios = x.astype(dtype_of(precision)) / scale.astype(dtype_of(precision))
    else:
        ratios = x.astype(np.float32, copy=False) / scale
    return to_levels(np.asarray(ratios, np.float32), zero_point, dtype, bool(saturate))


def to_levels(
    ratios: Array, zero_point: Array | None, dtype: np.dtype[Any], saturate: bool = True
) -> Array:
    """Round and shift float32 values that are already scaled. They are overwritten."""
    ends = level_range(dtype)
    if ends:
        np.rint(ratios, out=ratios)
    # A float keeps the sign of its zero, unless it is one of the types that ONNX shifts.
    if zero_point is not None and not dtype.name.startswith("float8"):
        ratios += zero_point
    if not ends:
        return cast(ratios, dtype, saturate)
    if ends[1] > 1 << 24:
        ratios = ratios.astype(np.float64)
    np.fmax(ratios, ends[0], out=ratios)  # NaN becomes the first level, as in ONNX Runtime.
    return np.minimum(ratios, ends[1], out=ratios).astype(dtype)


@computes(*DEQUANTISE)
def dequantise(
    x: Array,
    scale: Array,
    zero_point: Array | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Any:
    values = x.astype(np.float32)
    if zero_point is not None:
        values -= _spread("the zero point", zero_point, x.shape, axis, block_size)
    values *= _spread("the scale", scale, x.shape, axis, block_size)
    return values.astype(dtype_of(output_dtype) if output_dtype else scale.dtype, copy=False)


def _spread(name: str, given: Array, shape: tuple[int, ...], axis: int, block_size: int) -> Array:
    """Return a scale or a zero point as float32 that broadcasts to the shape."""
    given = given.astype(np.float32, copy=False)
    if given.size == 1:
        return given.reshape(())
    axis = checked_axis(axis, len(shape))
    size = shape[axis]
    if block_size < 0:
        raise ValueError(f"block_size must not be negative, got {block_size}")
    wanted = (*shape[:axis], -(-size // block_size), *shape[axis + 1 :]) if block_size else (size,)
    if given.shape != wanted:
        raise ValueError(
            f"{name} must be one number or have shape {wanted}, for axis {axis} of the shape "
            f"{shape}, got {given.shape}"
        )
    if block_size:
        return given.take(np.arange(size) // block_size, axis)
    return given.reshape(size, *[1] * (len(shape) - axis - 1))


@computes("DynamicQuantizeLinear")
def quantise_dynamically(x: Array) -> tuple[Array, Array, Array]:
    low, high = x.min(initial=0), x.max(initial=0)
    scale = np.asarray((high - low) / np.float32(255) if high != low else 1, np.float32)
    zero_point = to_levels(np.asarray(-low / scale), None, _UINT8)
    return quantise(x, scale, zero_point), scale, zero_point


@computes("opsmith.Rounded")
def rounded(x: Array, *, scale: float, low: float, high: float, step: float) -> Any:
    """QuantizeLinear and then DequantizeLinear, whose scale is `step`, with no integers between."""
    return np.clip(np.rint(x.astype(np.float32, copy=False) / scale), low, high) * step
