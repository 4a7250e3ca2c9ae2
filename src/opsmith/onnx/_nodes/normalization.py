"""The norms of images. Layer and RMS norm are with the transformers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.ffi import get_function
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.arguments import checked_axes, checked_axis
from opsmith.onnx._nodes.memory import widened
from opsmith.onnx._nodes.windows import CHANNELS_LAST, has_channels_last
from opsmith.onnx._running.registry import Function, builds, computes

EPSILON = float(np.float32(1e-5))

_batch_norm: Callable[..., Any] = get_function("npx.batch_norm")
_training_norm: Callable[..., Any] = get_function("npx.batch_norm.training")
_group_norm: Callable[..., Array] = get_function("npx.group_norm")
_instance_norm: Callable[..., Array] = get_function("npx.instance_norm")


@builds("BatchNormalization", since=7)
def batch_norm(
    node: Node,
    *,
    epsilon: float = EPSILON,
    momentum: float = 0.9,
    spatial: int = 1,
    training_mode: int = 0,
) -> Function:
    is_single = len(node.outputs) == 1
    if not training_mode and not is_single:
        raise NotImplementedError("opsmith gives statistics only with training_mode=1")

    def infer(x: Array, *parameters: Array) -> Any:
        """The parameters are the scale, the shift, the mean and the variance."""
        options = epsilon, momentum, False, False
        if x.ndim == 1 or (not spatial and x.ndim > 2):
            rows = x.reshape(len(x), parameters[0].size)
            y = infer(rows, *[each.ravel() for each in parameters]).reshape(x.shape)
        elif has_channels_last(x):
            _, inward, outward = CHANNELS_LAST[x.ndim]
            y = _batch_norm(x.transpose(inward), *parameters, *options, -1, None).transpose(outward)
        else:
            y = _batch_norm(x, *parameters, *options, 1, None)
        return y.astype(x.dtype, copy=False)

    def train(x: Array, scale: Array, shift: Array, *running: Array) -> Any:
        axes = (0, *range(2, x.ndim))
        wide = x.astype(np.float64)
        moments = [np.atleast_1d(moment(wide, axes)) for moment in (np.mean, np.var)]
        y = infer(x, scale, shift, *moments)
        updated = [
            (momentum * old + (1 - momentum) * new).astype(old.dtype)
            for old, new in zip(running, moments, strict=True)
        ]
        return y if is_single else (y, *updated)

    return train if training_mode else infer


@computes("InstanceNormalization", since=6)
def instance_norm(x: Array, scale: Array, shift: Array, *, epsilon: float = EPSILON) -> Any:
    if not has_channels_last(x) or x.dtype != np.float32:
        return _instance_norm(x, scale, shift, epsilon, None)
    # Each image is a batch of its own.
    _, inward, outward = CHANNELS_LAST[x.ndim]
    images = x.transpose(inward)
    y = np.empty(images.shape, x.dtype)
    for image, target in zip(images, y, strict=True):
        unused = np.zeros((2, x.shape[1]), x.dtype)
        _training_norm(image, scale, shift, *unused, epsilon, 0.0, False, False, -1, target)
    return y.transpose(outward)


@computes("GroupNormalization", since=21)
def group_norm(
    x: Array,
    scale: Array,
    shift: Array,
    *,
    num_groups: int,
    epsilon: float = EPSILON,
    stash_type: int = 1,
) -> Array:
    return _group_norm(x, scale, shift, num_groups, epsilon, False, None)


@computes("GroupNormalization", since=18)
def group_norm_scaled_by_group(
    x: Array, scale: Array, shift: Array, *, num_groups: int, epsilon: float = EPSILON
) -> Array:
    in_group = x.shape[1] // max(num_groups, 1)
    scale, shift = np.repeat(scale, in_group), np.repeat(shift, in_group)
    return group_norm(x, scale, shift, num_groups=num_groups, epsilon=epsilon)


@computes("LRN")
def local_response_norm(
    x: Array, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> Any:
    if size < 1:
        raise ValueError(f"size must be at least 1, got {size}")
    squares = np.square(widened(x))
    totals, channels = squares.copy(order="K"), x.shape[1]
    for distance in range(1, min(size // 2 + 1, channels)):
        totals[:, :-distance] += squares[:, distance:]
        if 2 * distance < size:
            totals[:, distance:] += squares[:, :-distance]
    return (x * (bias + alpha / size * totals) ** -beta).astype(x.dtype, copy=False)


@computes("LpNormalization")
def lp_norm(x: Array, *, axis: int = -1, p: int = 2) -> Any:
    """A vector of zeros stays so."""
    if p not in (1, 2):
        raise ValueError(f"p must be 1 or 2, got {p}")
    powers = np.abs(widened(x)) if p == 1 else np.square(widened(x))
    totals = powers.sum(checked_axis(axis, x.ndim), keepdims=True)
    norms = totals if p == 1 else np.sqrt(totals)
    return (x / np.where(norms == 0, np.inf, norms)).astype(x.dtype, copy=False)


@computes("MeanVarianceNormalization", since=9)
def mean_variance_norm(x: Array, *, axes: Sequence[int] = (0, 2, 3), epsilon: float = 1e-9) -> Any:
    over = tuple(checked_axes(axes, x.ndim)) or None
    centred = x - x.mean(over, np.float64, keepdims=True)
    deviation = np.sqrt(np.square(centred).mean(over, keepdims=True))
    return (centred / (deviation + epsilon)).astype(x.dtype, copy=False)
