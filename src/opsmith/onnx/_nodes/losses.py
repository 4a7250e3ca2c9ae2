"""Classification losses."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.npx import log_softmax
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.arguments import as_many_as_named, chosen
from opsmith.onnx._nodes.indexing import check_indices
from opsmith.onnx._nodes.memory import widened
from opsmith.onnx._running.registry import Function, builds

_TOTALS: dict[str, Any] = {
    "none": lambda losses, weights: losses,
    "sum": lambda losses, weights: losses.sum(),
    "mean": lambda losses, weights: losses.sum() / weights.sum(),
}


@builds("NegativeLogLikelihoodLoss")
def likelihood_loss(
    node: Node, *, ignore_index: int | None = None, reduction: str = "mean"
) -> Function:
    total = chosen("reduction", reduction, _TOTALS)

    def loss(x: Array, labels: Array, class_weights: Any = None) -> Array:
        if x.ndim < 2 or labels.shape != (len(x), *x.shape[2:]):
            raise ValueError(f"labels of shape {labels.shape} do not suit scores of {x.shape}")
        counts = labels != ignore_index
        labels = np.where(counts, labels, 0)
        check_indices(labels, 0, x.shape[1], "labels")
        weights = counts * (1.0 if class_weights is None else class_weights.astype(float)[labels])
        picked = np.take_along_axis(x, labels[:, None], 1)[:, 0].astype(float)
        return np.asarray(total(np.where(counts, -picked * weights, 0), weights), x.dtype)

    return loss


@builds("SoftmaxCrossEntropyLoss")
def cross_entropy_loss(
    node: Node, *, ignore_index: int | None = None, reduction: str = "mean"
) -> Function:
    likelihood = likelihood_loss(node, ignore_index=ignore_index, reduction=reduction)

    def loss(scores: Array, labels: Array, class_weights: Any = None) -> tuple[Array, ...]:
        logarithms = log_softmax(widened(scores), axis=1)
        results = likelihood(logarithms, labels, class_weights), logarithms
        return tuple(each.astype(scores.dtype, copy=False) for each in results)

    return as_many_as_named(node, loss)
