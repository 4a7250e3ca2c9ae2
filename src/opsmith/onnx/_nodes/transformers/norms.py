"""Layer norms and RMS norms, alone or after a sum."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.ffi import get_function
from opsmith.onnx._ir.dtypes import dtype_of
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.arguments import as_many_as_named, checked_axes, checked_axis
from opsmith.onnx._nodes.memory import memory_order, reshaped, widened
from opsmith.onnx._running.registry import Function, builds

MICROSOFT_EPSILON = 1e-12

_layer_norm = get_function("npx.layer_norm")
_rms_norm = get_function("npx.rms_norm")
_embedding = get_function("npx.embedding")


@builds("opsmith.LayerNorm", "opsmith.RMSNorm")
def norm(node: Node, *, axes: Sequence[int], epsilon: float) -> Function:
    """`normalised(x) * gamma + beta`, over adjacent axes. Either parameter may be left out."""
    is_centred = node.op == "opsmith.LayerNorm"

    def over_axes(x: Array, gamma: Any = None, beta: Any = None) -> Any:
        places = checked_axes(axes, x.ndim)
        return _normalised(x, gamma, beta, min(places), max(places) + 1, epsilon, is_centred)

    return _with_shortcut(over_axes, epsilon, is_centred) if list(axes) == [-1] else over_axes


@builds("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization")
def norm_from_axis(
    node: Node, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Function:
    """Sums are in double whatever `stash_type` says: it is only the dtype of the statistics."""
    is_centred = node.op == "LayerNormalization"
    function = _from_axis(axis, epsilon, is_centred)
    if len(node.outputs) == 1:
        return function
    if not any(output.readers for output in node.outputs[1:]):
        return lambda *inputs: (function(*inputs), None, None)
    dtype = dtype_of(stash_type)

    def with_statistics(x: Array, *parameters: Any) -> tuple[Any, ...]:
        y = function(x, *parameters)
        mean, inverse = (each.astype(dtype) for each in _statistics(x, axis, epsilon, is_centred))
        return (y, mean, inverse) if is_centred else (y, inverse)

    return with_statistics


@builds("com.microsoft.SkipLayerNormalization", "com.microsoft.SkipSimplifiedLayerNormalization")
def norm_of_sum(node: Node, *, epsilon: float = MICROSOFT_EPSILON) -> Function:
    is_centred = node.op == "com.microsoft.SkipLayerNormalization"
    function = _from_axis(-1, epsilon, is_centred)
    gives_statistics = any(output.readers for output in node.outputs[1:3])

    def results(x: Array, skip: Array, gamma: Array, *rest: Any) -> tuple[Any, ...]:
        beta, bias, *_ = (*rest, None, None) if is_centred else (None, *rest, None)
        total = x + skip if bias is None else x + skip + bias
        statistics = (
            _statistics(total, -1, epsilon, is_centred) if gives_statistics else (None,) * 2
        )
        return function(total, gamma, beta), *statistics, total

    return as_many_as_named(node, results)


@builds("com.microsoft.EmbedLayerNormalization")
def norm_of_embeddings(
    node: Node, *, epsilon: float = MICROSOFT_EPSILON, mask_index_type: int = 1
) -> Function:
    function = _from_axis(-1, epsilon, is_centred=True)

    def results(
        ids: Array,
        segment_ids: Any,
        words: Array,
        places: Array,
        segments: Any,
        gamma: Array,
        beta: Array,
        mask: Any = None,
        positions: Any = None,
    ) -> tuple[Any, ...]:
        if ids.ndim != 2:
            raise ValueError(f"input_ids must have shape (batch, tokens), got {ids.shape}")
        total = rows_of(words, ids)
        total += rows_of(places, np.arange(ids.shape[1]) if positions is None else positions)
        if segment_ids is not None:
            total += rows_of(segments, segment_ids)
        lengths = np.zeros(len(ids)) if mask is None else (mask == 1).sum(axis=1)
        return function(total, gamma, beta), lengths.astype(np.int32), total

    return as_many_as_named(node, results)


def rows_of(table: Array, indices: Array) -> Any:
    """Unlike Gather, this refuses a negative index."""
    return _embedding(indices, table, None, None, "raise", None)


def _from_axis(axis: int, epsilon: float, is_centred: bool) -> Function:
    def from_axis(x: Array, gamma: Array, beta: Any = None) -> Any:
        y = _normalised(x, gamma, beta, checked_axis(axis, x.ndim), x.ndim, epsilon, is_centred)
        if y.shape != x.shape:
            raise ValueError(f"the scale and bias must broadcast to {x.shape}, but give {y.shape}")
        return y.astype(gamma.dtype, copy=False)

    return _with_shortcut(from_axis, epsilon, is_centred) if axis == -1 else from_axis


def _with_shortcut(general: Function, epsilon: float, is_centred: bool) -> Function:
    """Spare the usual case, of the last axis and a vector for each parameter, all other work."""

    def function(x: Array, gamma: Any = None, beta: Any = None) -> Any:
        if gamma is not None and gamma.shape == x.shape[-1:] and gamma.dtype is x.dtype:
            if beta is None and not is_centred:
                return _rms_norm(x, gamma, -1, epsilon, None)
            if beta is not None and is_centred and beta.shape == gamma.shape:
                return _layer_norm(x, gamma, beta, -1, epsilon, False, None)
        return general(x, gamma, beta)

    return function


def _normalised(
    x: Array, gamma: Any, beta: Any, first: int, end: int, epsilon: float, is_centred: bool
) -> Any:
    """Over the axes from `first` to `end`. The kernel takes the parameters that span just those."""
    count = prod(x.shape[first:end])
    full = (1,) * first + x.shape[first:end] + (1,) * (x.ndim - end)

    def fits(parameter: Any) -> bool:
        return parameter is not None and (1,) * (x.ndim - parameter.ndim) + parameter.shape == full

    takes_gamma = fits(gamma)
    takes_beta = is_centred and fits(beta) and (takes_gamma or gamma is None)
    scale = gamma.reshape(-1) if takes_gamma else np.ones(count, x.dtype)
    shift = beta.reshape(-1) if takes_beta else np.zeros(count, x.dtype)

    merged = reshaped(x, (*x.shape[:first], count, *x.shape[end:]))
    order, back = memory_order(merged.shape, merged.strides)
    if is_centred:
        y = _layer_norm(merged.transpose(order), scale, shift, back[first], epsilon, False, None)
    else:
        y = _rms_norm(merged.transpose(order), scale, back[first], epsilon, None)
    y = y.transpose(back).reshape(x.shape)
    if gamma is not None and not takes_gamma:
        y = y * gamma
    return y if beta is None or takes_beta else y + beta


def _statistics(x: Array, axis: int, epsilon: float, is_centred: bool) -> tuple[Any, Any]:
    """Return the mean, and the reciprocal of the deviation."""
    wide, axes = widened(x), tuple(range(axis % x.ndim, x.ndim))
    mean = wide.mean(axes, keepdims=True)
    if not is_centred:
        mean = np.zeros_like(mean)
    return mean, 1 / np.sqrt(np.square(wide - mean).mean(axes, keepdims=True) + epsilon)
