"""Regions of a feature map, and the suppression of overlapping boxes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.ffi import get_function
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.arguments import chosen
from opsmith.onnx._nodes.memory import widened
from opsmith.onnx._running.registry import Function, builds, computes

_IS_ALIGNED = {"half_pixel": True, "output_half_pixel": False}

_roi_align: Callable[..., Array] = get_function("npx.roi_align")
_roi_pooling: Callable[..., Array] = get_function("npx.roi_pooling")
_select: Callable[..., Array] = get_function("npx.box_nms.select")


@builds("RoiAlign", since=10)
def roi_align(
    node: Node,
    *,
    coordinate_transformation_mode: str | None = None,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Function:
    usual = "half_pixel" if node.version >= 16 else "output_half_pixel"
    transform = coordinate_transformation_mode or usual
    is_aligned = chosen("coordinate_transformation_mode", transform, _IS_ALIGNED)
    pool = chosen("mode", mode, {"avg": _roi_align, "max": _largest_shares})
    options = (output_height, output_width), spatial_scale, sampling_ratio, is_aligned, None

    def run(x: Array, rois: Array, images: Array) -> Array:
        if rois.shape[1:] != (4,) or images.shape != rois.shape[:1]:
            raise ValueError(
                f"rois and batch_indices must have shapes (n, 4) and (n,), "
                f"got {rois.shape} and {images.shape}"
            )
        _check_images(images, x)
        corners = widened(rois)
        regions = np.column_stack([images.astype(corners.dtype), corners])
        return pool(x, regions, *options).astype(x.dtype, copy=False)

    return run


def _check_images(images: Array, x: Array) -> None:
    wrong = images[(images < 0) | (images >= len(x))]
    if wrong.size:
        raise IndexError(f"the batch index {wrong[0]} is out of bounds for {len(x)} images")


def _largest_shares(
    x: Array,
    regions: Array,
    bins: Sequence[int],
    scale: float,
    ratio: int,
    is_aligned: bool,
    _: None,
) -> Array:
    """ONNX's `max` is not that of a bin's samples, but of the weighted pixels that they add up."""
    if not np.isfinite(regions).all():
        raise ValueError("rois must be finite")
    y = np.empty((len(regions), x.shape[1], *bins), x.dtype)
    for region, target in zip(regions, y, strict=True):
        corners = region[1:] * scale - (0.5 if is_aligned else 0)
        rows, row_weights = _taps(corners[1::2], bins[0], ratio, is_aligned, x.shape[2])
        columns, column_weights = _taps(corners[::2], bins[1], ratio, is_aligned, x.shape[3])
        pixels = x[int(region[0])][:, rows[:, :, None, None], columns]
        shares = pixels * (row_weights[:, :, None, None] * column_weights)
        target[...] = shares.max((2, 4)) if shares.size else 0
    return y


def _taps(ends: Array, bins: int, ratio: int, is_aligned: bool, size: int) -> tuple[Array, Array]:
    """Return the pixels that each bin reads along one axis, and their weights."""
    width = (ends[1] - ends[0] if is_aligned else max(ends[1] - ends[0], 1)) / bins
    samples = ratio if ratio > 0 else max(math.ceil(width), 0)
    at = ends[0] + (np.arange(bins)[:, None] + (np.arange(samples) + 0.5) / max(samples, 1)) * width
    is_inside = (at >= -1) & (at <= size)
    fraction, low = np.modf(np.clip(at, 0, size - 1))
    pixels = np.hstack([low, np.minimum(low + 1, size - 1)]).astype(np.intp)
    return pixels, np.hstack([(1 - fraction) * is_inside, fraction * is_inside])


@computes("MaxRoiPool")
def roi_maxima(
    x: Array, rois: Array, *, pooled_shape: Sequence[int], spatial_scale: float = 1.0
) -> Array:
    _check_images(rois[..., 0], x)
    return _roi_pooling(x, rois, tuple(pooled_shape), spatial_scale, None)


@computes("NonMaxSuppression", since=10)
def suppress(
    boxes: Array,
    scores: Array,
    most: Array | None = None,
    overlap: Array | None = None,
    least_score: Array | None = None,
    *,
    center_point_box: int = 0,
) -> Array:
    limit, threshold = _number(overlap) or 0.0, _number(least_score)
    if not 0 <= limit <= 1:
        raise ValueError(f"iou_threshold must be from 0 to 1, got {limit}")
    form = "center" if center_point_box else "any_corners"
    kept = _select(
        boxes, scores, None, limit, threshold, -1, max(_number(most) or 0, 0), form, None
    )
    is_kept = kept >= 0
    return np.column_stack([*np.nonzero(is_kept)[:2], kept[is_kept]])


def _number(array: Array | None) -> Any:
    return None if array is None or not array.size else array.item()
