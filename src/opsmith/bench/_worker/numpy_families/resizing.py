"""In NumPy: resizing."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..wire import Array


def _weigh(distances: Array, mode: str, a: float) -> Array:
    x = np.abs(distances)
    if mode == "linear":
        return np.asarray(np.maximum(1 - x, 0))
    near, far = ((a + 2) * x - (a + 3)) * x * x + 1, a * (((x - 5) * x + 8) * x - 4)
    return np.where(x <= 1, near, np.where(x < 2, far, 0))


def _interpolate(
    data: Array, axis: int, scale: float, mode: str, align_corners: bool, antialias: bool
) -> Array:
    inputs = data.shape[axis]
    outputs = int(inputs * scale)
    # Libraries find positions in the data's precision, and those of `nearest` in float32.
    real = np.promote_types(data.dtype, np.float32).type
    places = np.arange(outputs, dtype=real)
    if mode == "nearest":
        sources = (places * real(1 / scale)).astype(np.float32).astype(np.intp)
        return np.asarray(data.take(sources, axis, mode="clip"))
    if align_corners:
        positions = places * real((inputs - 1) / max(outputs - 1, 1))
    else:
        positions = (places + real(0.5)) * real(1 / scale) - real(0.5)
    if mode == "linear" and not antialias:
        positions = np.maximum(positions, 0)
    width = max(1 / scale, 1) if antialias else 1
    radius = math.ceil(width * (1 if mode == "linear" else 2))
    taps = np.floor(positions).astype(np.intp) + np.arange(1 - radius, radius + 1)[:, None]
    weights = _weigh((taps - positions) / width, mode, -0.5 if antialias else -0.75)
    if antialias:
        weights *= (taps >= 0) & (taps < inputs)
        weights /= weights.sum(0)
    weights = weights.astype(real).reshape(*taps.shape, *[1] * (data.ndim - axis - 1))
    terms = (data.take(taps[i], axis, mode="clip") * weights[i] for i in range(len(taps)))
    return np.asarray(sum(terms))


def resize(
    data: Array,
    scale: float,
    mode: str,
    align_corners: bool = False,
    antialias: bool = False,
    layout: str | None = None,
) -> Array:
    result = data
    for axis in range(1, data.ndim - 1) if layout else range(2, data.ndim):
        result = _interpolate(result, axis, scale, mode, align_corners, antialias)
    return result.astype(data.dtype, copy=False)


FUNCTIONS: dict[str, Callable[..., Any]] = {"npx.resize": resize}
