"""Pooling, in windows and globally. A result has its operand's layout."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.ffi import get_function
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.memory import widened
from opsmith.onnx._nodes.windows import CHANNELS_LAST, has_channels_last, padding, per_axis
from opsmith.onnx._running.registry import Function, builds, computes

_pooling: Callable[..., Any] = get_function("npx.pooling")


@builds("AveragePool", "LpPool", "MaxPool")
def pool(
    node: Node,
    *,
    kernel_shape: Sequence[int],
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    dilations: Sequence[int] | None = None,
    p: float = 2,
    pads: Sequence[int] | None = None,
    storage_order: int = 0,
    strides: Sequence[int] | None = None,
) -> Function:
    window = per_axis(kernel_shape), per_axis(strides), padding(auto_pad, pads)
    convention, dilate = "ceil" if ceil_mode else "valid", per_axis(dilations)
    counts_padding = bool(count_include_pad)

    def in_windows(kind: str, x: Array, indices: bool = False) -> Any:
        options = (*window, kind, convention, False, 2, counts_padding)
        if indices or not has_channels_last(x):
            return _pooling(x, *options, None, None, dilate, indices)
        layout, inward, outward = CHANNELS_LAST[x.ndim]
        return _pooling(x.transpose(inward), *options, layout, None, dilate).transpose(outward)

    if node.op == "AveragePool":
        if ceil_mode and counts_padding and max(dilate or [1]) > 1:
            # Of dilated windows, onnx's tests count the taps that overhang the padding too.
            return lambda x: in_windows("sum", x) / x.dtype.type(math.prod(kernel_shape))
        return partial(in_windows, "avg")
    if node.op == "LpPool":
        return partial(_norm, in_windows, p)
    if len(node.outputs) > 1:
        return partial(_maxima_and_indices, in_windows, bool(storage_order))
    return lambda x: (
        in_windows("max", x) if x.itemsize > 1 else _as(in_windows("max", x.astype("f")), x)
    )


def _as(pooled: Array, x: Array) -> Array:
    """Return maxima in the data's dtype. A window that misses the data has the lowest value."""
    if x.dtype.kind in "iu":
        pooled = np.maximum(pooled, np.iinfo(x.dtype).min)
    return pooled.astype(x.dtype, copy=False)


def _maxima_and_indices(
    in_windows: Function, is_column_major: bool, x: Array
) -> tuple[Array, Array]:
    maxima, in_plane = in_windows("max", x, True)
    plane = x.shape[2:]
    area = math.prod(plane)
    indices = in_plane
    if is_column_major:
        indices = np.arange(area).reshape(plane, order="F").ravel()[in_plane]
    starts = area * np.arange(x.shape[0] * x.shape[1]).reshape(x.shape[:2] + (1,) * len(plane))
    return _as(maxima, x), np.where(in_plane < 0, -1, starts + indices)


def _norm(reduce: Function, p: float, x: Array) -> Any:
    if p <= 0:
        raise ValueError(f"p must be positive, got {p}")
    if p == 2:
        return reduce("lp", x)
    return (reduce("sum", np.abs(widened(x)) ** p) ** (1 / p)).astype(x.dtype, copy=False)


def _globally(kind: str, x: Array) -> Any:
    options = None, None, None, kind, "valid", True, 2, True
    if has_channels_last(x):
        layout, inward, outward = CHANNELS_LAST[x.ndim]
        return _pooling(x.transpose(inward), *options, layout, None).transpose(outward)
    if x.ndim <= 5:
        return _pooling(x, *options, None, None)
    pooled = _globally(kind, x.reshape(*x.shape[:2], math.prod(x.shape[2:])))
    return pooled.reshape(x.shape[:2] + (1,) * (x.ndim - 2))


@computes("GlobalAveragePool")
def global_average(x: Array) -> Any:
    return _globally("avg", x)


@computes("GlobalMaxPool")
def global_maximum(x: Array) -> Any:
    return _globally("max", x)


@computes("GlobalLpPool")
def global_norm(x: Array, *, p: float = 2) -> Any:
    return _norm(_globally, p, x)
