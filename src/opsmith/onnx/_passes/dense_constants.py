"""Folds what scales or shifts each output of a dense layer into its weight and its bias."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._ir.graph import Graph, Node, Value, constant, fuse
from opsmith.onnx._passes.channel_affines import Affine


def fold_dense_constants(graph: Graph, weights: str | None) -> None:
    """`weights` is the format that the layers will have."""
    for dense in graph.each("opsmith.Dense"):
        bias = dense.input(2)
        if dense.attributes or dense.input(3) or (bias and bias.constant is None):
            continue
        _fold(dense, _can_scale(dense) and weights != "float16")


def _can_scale(dense: Node) -> bool:
    """A weight of 16 bits would be rounded again, and one that is shared would be held twice."""
    weight = dense.inputs[1]
    if not (weight and isinstance(weight.constant, np.ndarray)):
        return False
    return weight.constant.itemsize >= 4 and weight.only_reader is not None


def _fold(dense: Node, can_scale: bool) -> None:
    x, weight, bias = dense.inputs[0], dense.inputs[1], dense.constant(2)
    outputs = dense.constant(1).shape[0]
    scale, shift = np.ones(outputs), np.zeros(outputs) if bias is None else bias.astype(np.float64)
    parts = [dense]
    while reader := parts[-1].output.only_reader:
        step = _as_affine(reader, parts[-1].output, outputs)
        if step is None or not Affine(scale * step[0], step[1]).can_fold():
            break
        if not can_scale and np.any(step[0] != 1):
            break
        scale, shift = scale * step[0], shift * step[0] + step[1]
        parts.append(reader)
    if len(parts) == 1:
        return

    dtype = next(each.dtype for each in parts[1].inputs if each and each.constant is not None)
    if np.any(scale != 1):
        plain = dense.constant(1)
        weight = constant(plain * scale.astype(plain.dtype)[:, None])
    if parts[1].op == "BatchNormalization":  # Its constants may have a dtype of their own.
        dtype = dense.output.dtype
    shifts = constant(shift.astype(dtype)) if shift.any() else None
    fuse(parts, Node("opsmith.Dense", [x, weight, shifts]))


def _as_affine(node: Node, y: Value, outputs: int) -> tuple[Any, Any] | None:
    """Return a scale and a shift, if the node computes `y * scale + shift`, output by output."""
    if node.op == "BatchNormalization":
        return _batch_norm(node, y, outputs)
    if node.op not in ("Add", "Sub", "Mul", "Div") or node.attributes:
        return None
    is_first = node.inputs[0] is y
    other = _per_output(node.constant(1 if is_first else 0), y, outputs)
    if other is None:
        return None
    if node.op == "Div":
        return (1 / other, 0) if is_first else None
    if node.op == "Sub":
        return (1, -other) if is_first else (-1, other)
    return (other, 0) if node.op == "Mul" else (1, other)


def _per_output(array: Any, y: Value, outputs: int) -> Array | None:
    if not isinstance(array, np.ndarray) or array.ndim > (y.rank or 1):
        return None
    if array.size != 1 and not (array.size == outputs and array.shape[-1] == outputs):
        return None
    return array.astype(np.float64).reshape(-1)


def _batch_norm(node: Node, y: Value, outputs: int) -> tuple[Array, Array] | None:
    given = [node.constant(position) for position in range(1, 5)]
    if y.rank != 2 or y.dtype is None or len(node.outputs) > 1:
        return None
    if node.attributes.get("training_mode"):
        return None
    if any(each is None or each.shape != (outputs,) for each in given):
        return None
    gamma, beta, mean, variance = (each.astype(np.float64) for each in given)
    scale = gamma / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
    return scale, beta - mean * scale
