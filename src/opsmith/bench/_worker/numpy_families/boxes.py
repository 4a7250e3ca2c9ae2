"""In NumPy: boxes and regions."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..wire import Array


def _widened(function: Callable[..., Array]) -> Callable[..., Array]:
    """Compute float16 in float32, so that the same boxes are chosen as in other libraries."""

    @functools.wraps(function)
    def widened(*arrays: Array, **options: Any) -> Array:
        wide = (np.asarray(array, np.promote_types(array.dtype, np.float32)) for array in arrays)
        return function(*wide, **options).astype(arrays[0].dtype, copy=False)

    return widened


def box_iou(lhs: Array, rhs: Array) -> Array:
    (left, top, right, bottom), (x1, y1, x2, y2) = lhs.T[..., None], rhs.T
    width = np.maximum(np.minimum(right, x2) - np.maximum(left, x1), 0)
    shared = width * np.maximum(np.minimum(bottom, y2) - np.maximum(top, y1), 0)
    union = (right - left) * (bottom - top) + (x2 - x1) * (y2 - y1) - shared
    return np.asarray(np.divide(shared, union, out=shared, where=shared > 0))


def _survivors(boxes: Array, classes: Array, is_too_much: Callable[[Array], Array]) -> list[int]:
    """Of boxes that are sorted by score."""
    kept, rest = [], np.arange(len(boxes))
    while len(rest):
        best, rest = rest[0], rest[1:]
        kept.append(best)
        overlaps = box_iou(boxes[best, None], boxes[rest])[0]
        rest = rest[~(is_too_much(overlaps) & (classes[rest] == classes[best]))]
    return kept


def _by_score(rows: Array) -> Array:
    return rows[np.argsort(-rows[:, 1], kind="stable")]


def box_nms(data: Array, overlap_thresh: float) -> Array:
    result = np.full_like(data, -1)
    for image in np.ndindex(*data.shape[:-2]):
        rows = _by_score(data[image][data[image][:, 1] > 0])
        kept = _survivors(rows[:, 2:], np.zeros(len(rows)), lambda iou: iou > overlap_thresh)
        result[image][: len(kept)] = rows[kept]
    return result


def box_decode(data: Array, anchors: Array, format: str, **stds: float) -> Array:
    offsets = data * np.array([stds[f"std{at}"] for at in range(4)], data.dtype)
    low, high = anchors[..., :2], anchors[..., 2:]
    centers, sides = ((low + high) / 2, high - low) if format == "corner" else (low, high)
    centers, halves = offsets[..., :2] * sides + centers, np.exp(offsets[..., 2:]) * sides / 2
    return np.concatenate([centers - halves, centers + halves], -1)


def multibox_prior(data: Array, sizes: Sequence[float], ratios: Sequence[float]) -> Array:
    height, width = data.shape[2:]
    kinds = [(size, ratios[0]) for size in sizes] + [(sizes[0], ratio) for ratio in ratios[1:]]
    sides = np.array([(s * r**0.5 * height / width, s / r**0.5) for s, r in kinds])
    x, y = np.meshgrid((np.arange(width) + 0.5) / width, (np.arange(height) + 0.5) / height)
    centers = np.stack([x, y], -1)[:, :, None]
    corners = np.concatenate([centers - sides / 2, centers + sides / 2], -1)
    return corners.reshape(1, -1, 4).astype(data.dtype)


def multibox_detection(
    chances: Array, offsets: Array, anchor: Array, nms_threshold: float
) -> Array:
    offsets = offsets.reshape(len(chances), -1, 4)
    boxes = box_decode(offsets, anchor, "corner", std0=0.1, std1=0.1, std2=0.2, std3=0.2).clip(0, 1)
    result = np.full((*boxes.shape[:2], 6), -1, boxes.dtype)
    for image, objects in enumerate(chances[:, 1:]):
        rows = np.column_stack(
            [objects.argmax(0).astype(boxes.dtype), objects.max(0), boxes[image]]
        )
        rows = _by_score(rows[rows[:, 1] >= 0.01])
        kept = _survivors(rows[:, 2:], rows[:, 0], lambda iou: iou >= nms_threshold)
        result[image, : len(rows), 1:] = rows[:, 1:]
        result[image, kept, 0] = rows[kept, 0]
    return result


def _maxima(data: Array, start: Any, end: Any, bins: int) -> Array:
    """Pool axis 1, and make it the last."""
    first, last = (math.floor(float(at) + 0.5) for at in (start, end))
    edges = np.arange(bins + 1, dtype=data.dtype) * (data.dtype.type(last - first + 1) / bins)
    edges = edges.astype(data.dtype)
    spans = [
        data[:, first + math.floor(edges[i]) : first + math.ceil(edges[i + 1])] for i in range(bins)
    ]
    return np.stack([span.max(1) if span.size else span.sum(1) for span in spans], -1)


def roi_pooling(
    data: Array, rois: Array, pooled_size: Sequence[int], spatial_scale: float
) -> Array:
    pooled = []
    for roi in rois:
        x1, y1, x2, y2 = roi[1:] * spatial_scale
        rows = _maxima(data[int(roi[0])], y1, y2, pooled_size[0])
        pooled.append(_maxima(rows, x1, x2, pooled_size[1]))
    return np.stack(pooled)


def _averages(data: Array, start: Any, extent: Any, bins: int, sample_ratio: int) -> Array:
    """Sample axis 1, and make it the last."""
    samples = sample_ratio if sample_ratio > 0 else math.ceil(extent / bins)
    steps = (np.arange(bins * samples) + 0.5) / (bins * samples)
    last = data.shape[1] - 1
    positions = start + steps * extent
    is_near = (positions >= -1) & (positions <= last + 1)
    positions = positions.clip(0, last)
    low = positions.astype(int)
    fractions = (positions - low).astype(data.dtype)[:, None]
    values = data[:, low] * (1 - fractions) + data[:, np.minimum(low + 1, last)] * fractions
    values[:, ~is_near] = 0
    return np.asarray(values.reshape(len(data), bins, samples, -1).mean(2).swapaxes(1, 2))


def roi_align(
    data: Array,
    rois: Array,
    pooled_size: Sequence[int],
    spatial_scale: float,
    sample_ratio: int,
    aligned: bool = False,
) -> Array:
    pooled, least = [], 0 if aligned else 1
    for roi in rois:
        x1, y1, x2, y2 = roi[1:] * spatial_scale - aligned / 2
        rows = _averages(data[int(roi[0])], y1, max(y2 - y1, least), pooled_size[0], sample_ratio)
        pooled.append(_averages(rows, x1, max(x2 - x1, least), pooled_size[1], sample_ratio))
    return np.stack(pooled)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "box_decode": _widened(box_decode),
    "box_iou": _widened(box_iou),
    "box_nms": _widened(box_nms),
    "multibox_detection": _widened(multibox_detection),
    "multibox_prior": multibox_prior,
    "roi_align": _widened(roi_align),
    "roi_pooling": _widened(roi_pooling),
}
