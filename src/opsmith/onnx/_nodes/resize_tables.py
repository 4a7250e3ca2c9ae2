"""Which inputs each output of a resized axis reads, and with what weights.

Positions are computed in float32, as ONNX Runtime's are, so that ties fall on the same side.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from opsmith._core.aliases import Array

_EXACT_IN_FLOAT32 = 2**24


class Axis(NamedTuple):
    inputs: int
    outputs: int
    scale: float
    start: float = 0.0  # Of the region to crop, as a fraction.
    end: float = 1.0


def _half_pixel(at: Array, axis: Axis) -> Any:
    return (at + 0.5) / axis.scale - 0.5


def _symmetric(at: Array, axis: Axis) -> Any:
    filled = axis.outputs / (at.dtype.type(axis.scale) * axis.inputs)
    return axis.inputs / 2 * (1 - filled) + (at + 0.5) / axis.scale - 0.5


def _cropped(at: Array, axis: Axis) -> Any:
    start, end, last = at.dtype.type(axis.start), at.dtype.type(axis.end), axis.inputs - 1
    if axis.outputs == 1:
        return at + (start + end) / 2 * last
    return start * last + at * (end - start) * last / (axis.outputs - 1)


# From the outputs' numbers to their positions among the inputs.
TRANSFORMS: dict[str, Callable[[Array, Axis], Array]] = {
    "align_corners": lambda at, axis: at * (axis.inputs - 1) / max(axis.outputs - 1, 1),
    "asymmetric": lambda at, axis: at / axis.scale,
    "half_pixel": _half_pixel,
    "half_pixel_symmetric": _symmetric,
    "pytorch_half_pixel": lambda at, axis: _half_pixel(at, axis) if axis.outputs > 1 else at,
    "tf_crop_and_resize": _cropped,
    "tf_half_pixel_for_nn": lambda at, axis: (at + 0.5) / axis.scale,
}
ROUNDINGS: dict[str, Callable[[Array, Axis], Array]] = {
    "ceil": lambda at, axis: np.ceil(at),
    "floor": lambda at, axis: np.floor(at),
    "round_prefer_ceil": lambda at, axis: np.floor(at + 0.5),
    "round_prefer_floor": lambda at, axis: np.ceil(at - 0.5),
    # That of the opsets before 11, which have no name for it.
    "simple": lambda at, axis: np.ceil(at) if axis.scale < 1 else np.floor(at),
}


def positions(axis: Axis, transform: str) -> Array:
    is_long = max(axis.inputs, axis.outputs) > _EXACT_IN_FLOAT32
    numbers = np.arange(axis.outputs, dtype=np.float64 if is_long else np.float32)
    return TRANSFORMS[transform](numbers, axis).astype(np.float64)


def nearest(at: Array, axis: Axis, rounding: str) -> Array:
    return np.clip(ROUNDINGS[rounding](at, axis), 0, axis.inputs - 1).astype(np.int64)


def weighted(
    at: Array, axis: Axis, cubic_a: float | None, antialias: bool, exclude_outside: bool
) -> tuple[Array, Array]:
    """Return the indices and the weights of the taps. Without `cubic_a`, they are linear."""
    squeeze = min(axis.scale, 1.0) if antialias else 1.0
    reach = math.ceil((1 if cubic_a is None else 2) / squeeze)
    taps = np.floor(at)[:, None] + np.arange(1 - reach, 1 + reach)
    distance = np.abs(taps - at[:, None]) * squeeze
    weights = np.maximum(1 - distance, 0) if cubic_a is None else _keys(distance, cubic_a)
    if exclude_outside:
        weights[(taps < 0) | (taps >= axis.inputs)] = 0
    totals = weights.sum(1, keepdims=True)
    indices = np.clip(taps, 0, axis.inputs - 1).astype(np.int64)
    return indices, weights / np.where(totals == 0, 1, totals)


def _keys(distance: Array, a: float) -> Array:
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (distance - 1) * (distance - 2) ** 2
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))
