"""Anchor boxes, and the detections that a network's offsets make of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith._core.aliases import Arguments, Array, Operand
from opsmith._core.chunking import Layout
from opsmith._core.declaration import NoGradient, operator
from opsmith._core.dtypes import promote
from opsmith._core.python_call import PythonCall
from opsmith.npx._boxes import select_boxes

__all__ = ["box_decode", "multibox_detection", "multibox_prior"]

_NONE_IN_MXNET = NoGradient("MXNet defines none")
_MOST_SIZES = 1024


def _limit(call: PythonCall, value: Any, name: str) -> float:
    if math.isnan(number := call.number(value, name)):
        call.refuse(f"{name} must be a number, got NaN")
    return float(number)


def _numbers(call: PythonCall, value: Any, name: str, count: int | None = None) -> list[float]:
    entries = call.entries(value, name, _MOST_SIZES)
    numbers = [float(call.number(entry, f"each entry of {name}")) for entry in entries]
    is_right_length = len(numbers) == count if count else bool(numbers)
    if not (is_right_length and all(map(math.isfinite, numbers))):
        call.refuse(f"{name} must be {count or 'one or more'} finite numbers, got {numbers}")
    return numbers


def _decode(
    offsets: Array, anchors: Array, scales: Sequence[float], format: str, clip: float = -1
) -> Array:
    # An axis at a time, because NumPy's loops are slow along a last axis of 2.
    boxes = np.empty(offsets.shape, offsets.dtype)
    for axis in (0, 1):
        center, size = anchors[..., axis], anchors[..., axis + 2]
        if format == "corner":
            center, size = (center + size) / 2, size - center
        center = offsets[..., axis] * scales[axis] * size + center
        growth = offsets[..., axis + 2] * scales[axis + 2]
        half = np.exp(np.minimum(growth, clip) if clip > 0 else growth) * size / 2
        boxes[..., axis], boxes[..., axis + 2] = center - half, center + half
    return boxes


def _decode_chunks(operands: Arguments, options: Arguments) -> Layout:
    axes = [0, 1, None]
    return Layout({"data": axes, "anchors": axes}, [axes], broadcast=["anchors"])


@operator(gradient=_NONE_IN_MXNET, chunks=_decode_chunks)
def box_decode(
    data: Operand,
    anchors: Operand,
    std0: float = 1.0,
    std1: float = 1.0,
    std2: float = 1.0,
    std3: float = 1.0,
    clip: float = -1.0,
    format: str = "center",
    *,
    out: Array | None = None,
) -> Array:
    """Move and resize anchors by predicted offsets, and return their `(x1, y1, x2, y2)`.

    Offsets `(dx, dy, dw, dh)` move a center by `dx * std0 * width` and `dy * std1 * height`, and
    multiply the sides by `exp(dw * std2)` and `exp(dh * std3)`.

    Args:
        data: The offsets, of shape `(batch, boxes, 4)`.
        anchors: Of shape `(1, boxes, 4)`, or that of `data`.
        std0, std1, std2, std3: What each offset is multiplied by.
        clip: If positive, the largest exponent.
        format: Of the anchors: `center` for `(x, y, width, height)`, or `corner`.
        out: An array to receive the result.

    >>> box_decode([[[0.5, 0.0, 0.0, 0.0]]], [[[1.0, 1.0, 2.0, 2.0]]])
    array([[[1., 0., 3., 2.]]])
    """
    call = PythonCall("box_decode")
    offsets, priors = call.floats(data=data, anchors=anchors)
    shape = offsets.shape
    if len(shape) != 3 or shape[2] != 4:
        call.refuse(f"data must have shape (batch, boxes, 4), got {shape}")
    if priors.shape not in (shape, (1, *shape[1:])):
        call.refuse(f"anchors must have shape {(1, *shape[1:])} or {shape}, got {priors.shape}")
    scales = [_limit(call, std, f"std{at}") for at, std in enumerate((std0, std1, std2, std3))]
    clip, format = _limit(call, clip, "clip"), call.choice(format, "format", ("center", "corner"))
    return call.result(
        shape, call.dtype, out, lambda: _decode(offsets, priors, scales, format, clip)
    )


def _prior_chunks(operands: Arguments, options: Arguments) -> Layout:
    return Layout({}, [[None] * 3])


@operator(gradient=NoGradient("it reads only a shape"), chunks=_prior_chunks, detached=("data",))
def multibox_prior(
    data: Operand,
    sizes: Sequence[float] = (1.0,),
    ratios: Sequence[float] = (1.0,),
    clip: bool = False,
    steps: Sequence[float] = (-1.0, -1.0),
    offsets: Sequence[float] = (0.5, 0.5),
    *,
    out: Array | None = None,
) -> Array:
    """Return SSD's anchors for a feature map, as `(x1, y1, x2, y2)` in shares of the image.

    Each pixel has a box of every size with the first ratio, and then one of every other ratio with
    the first size. The result has shape `(1, height * width * (len(sizes) + len(ratios) - 1), 4)`.

    Args:
        data: Of shape `(batch, channels, height, width)`. Only its shape and dtype are read.
        sizes: The side of a square box, as a share of the height.
        ratios: Width over height, in pixels.
        clip: Limit the corners to between 0 and 1.
        steps: From one pixel to the next, as `(y, x)`. If not positive, 1 over their number.
        offsets: Where a box's center lies within its pixel, as `(y, x)`.
        out: An array to receive the result.

    >>> multibox_prior([[[[0.0, 0.0]]]], sizes=[0.5])
    array([[[0.125, 0.25 , 0.375, 0.75 ],
            [0.625, 0.25 , 0.875, 0.75 ]]])
    """
    call = PythonCall("multibox_prior")
    x = call.array(data, "data")
    if x.ndim != 4 or 0 in x.shape[2:]:
        call.refuse(f"data must have shape (batch, channels, height, width), got {x.shape}")
    height, width = x.shape[2:]
    sizes, ratios = _numbers(call, sizes, "sizes"), _numbers(call, ratios, "ratios")
    if min(sizes + ratios) <= 0:
        call.refuse(f"sizes and ratios must be positive, got {sizes} and {ratios}")
    clip = call.flag(clip, "clip")
    steps, offsets = _numbers(call, steps, "steps", 2), _numbers(call, offsets, "offsets", 2)
    if (steps[0] > 0) != (steps[1] > 0):
        call.refuse(f"steps must both be positive, or neither, got {steps}")
    if steps[0] <= 0:
        steps = [1 / height, 1 / width]
    kinds = [(size, ratios[0]) for size in sizes] + [(sizes[0], ratio) for ratio in ratios[1:]]

    def compute() -> Array:
        side, stretch = np.array(kinds).T
        half_sides = side / np.sqrt(stretch) / 2, side * np.sqrt(stretch) * height / width / 2
        boxes = np.empty((height, width, len(kinds), 4), np.float64)
        for axis, pixels in enumerate(np.indices((height, width), sparse=True)):
            centers = (pixels[..., None] + offsets[axis]) * steps[axis]
            boxes[..., 1 - axis] = centers - half_sides[axis]
            boxes[..., 3 - axis] = centers + half_sides[axis]
        return (boxes.clip(0, 1) if clip else boxes).reshape(1, -1, 4)

    shape = (1, height * width * len(kinds), 4)
    return call.result(shape, promote(x.dtype), out, compute)


def _suppress(rows: Array, threshold: float, across_classes: bool, topk: int) -> None:
    """Sort the best of an image's detections, and give all but those kept the class -1."""
    best = rows[np.argsort(-rows[:, 1], stable=True)[: topk if topk > 0 else None]][None]
    below = float(np.nextafter(rows.dtype.type(threshold), rows.dtype.type(0)))  # A tie suppresses.
    boxes, scores = best[..., 2:], best[None, ..., 1]
    classes = None if across_classes else best[..., 0]
    kept = select_boxes(boxes, scores, classes, below, None, -1, -1, "corner", None)
    kept = kept[kept >= 0]
    rows[: best.shape[1]] = best[0]
    rows[:, 0] = -1
    rows[kept, 0] = best[0, kept, 0]


def _detection_chunks(operands: Arguments, options: Arguments) -> Layout:
    return Layout({"cls_prob": [0, None, None], "loc_pred": [0, None]}, [[0, None, None]])


@operator(gradient=_NONE_IN_MXNET, chunks=_detection_chunks)
def multibox_detection(
    cls_prob: Operand,
    loc_pred: Operand,
    anchor: Operand,
    clip: bool = True,
    threshold: float = 0.01,
    background_id: int = 0,
    nms_threshold: float = 0.5,
    force_suppress: bool = False,
    variances: Sequence[float] = (0.1, 0.1, 0.2, 0.2),
    nms_topk: int = -1,
    *,
    out: Array | None = None,
) -> Array:
    """Turn SSD's predictions into rows of `(class, score, x1, y1, x2, y2)`, by falling score.

    Each anchor takes its likeliest class other than the background, which the numbering skips.
    The result has shape `(batch, anchors, 6)`, and only its rows whose class is not -1 count.

    Args:
        cls_prob: Of shape `(batch, classes, anchors)`. A class's NaN drops the anchor.
        loc_pred: Offsets as in `box_decode`, of shape `(batch, anchors * 4)`.
        anchor: Corners, of shape `(1, anchors, 4)`.
        clip: Limit the corners to between 0 and 1.
        threshold: The least score that counts.
        background_id: The background's place in `cls_prob`, or -1 for none.
        nms_threshold: A box is dropped if its IoU with a kept one is at least this. Unless it is
            above 0 and at most 1, nothing is dropped or sorted.
        force_suppress: Let boxes of different classes compete.
        variances: What each offset is multiplied by.
        nms_topk: If positive, only this many of the best scores take part.
        out: An array to receive the result.

    >>> multibox_detection([[[0.1], [0.2], [0.7]]], [[0.0] * 4], [[[0.0, 0.0, 0.5, 0.5]]])
    array([[[1. , 0.7, 0. , 0. , 0.5, 0.5]]])
    """
    call = PythonCall("multibox_detection")
    chances, offsets, priors = call.floats(cls_prob=cls_prob, loc_pred=loc_pred, anchor=anchor)
    if chances.ndim != 3:
        call.refuse(f"cls_prob must have shape (batch, classes, anchors), got {chances.shape}")
    batch, classes, count = chances.shape
    for name, array, shape in [
        ("loc_pred", offsets, (batch, 4 * count)),
        ("anchor", priors, (1, count, 4)),
    ]:
        if array.shape != shape:
            call.refuse(
                f"{name} must have shape {shape} for cls_prob {chances.shape}, got {array.shape}"
            )
    background = call.integer(background_id, "background_id", least=-1)
    if background >= classes:
        call.refuse(f"background_id must be below the {classes} classes, got {background}")
    clip, is_forced = call.flag(clip, "clip"), call.flag(force_suppress, "force_suppress")
    least = _limit(call, threshold, "threshold")
    overlap = _limit(call, nms_threshold, "nms_threshold")
    scales, topk = _numbers(call, variances, "variances", 4), call.integer(nms_topk, "nms_topk")

    def compute() -> Array:
        result = np.full((batch, count, 6), -1, chances.dtype)
        objects = np.delete(chances, background, 1) if background >= 0 and count else chances
        for image in range(batch if objects.size else 0):
            scores = objects[image].max(0)
            found = np.flatnonzero(scores >= least)
            boxes = _decode(
                offsets[image].reshape(-1, 4)[found], priors[0, found], scales, "corner"
            )
            rows = result[image, : len(found)]
            rows[:, 0], rows[:, 1] = objects[image].T[found].argmax(1), scores[found]
            rows[:, 2:] = boxes.clip(0, 1) if clip else boxes
            if 0 < overlap <= 1:
                _suppress(rows, overlap, is_forced, topk)
        return result

    return call.result((batch, count, 6), call.dtype, out, compute)
