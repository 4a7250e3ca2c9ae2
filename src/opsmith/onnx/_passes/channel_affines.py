"""Recognises the nodes that scale and shift each channel of an image by constants."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from opsmith.onnx._ir.graph import Node, Value
from opsmith.onnx._nodes.normalization import EPSILON

# A larger shift before a layer may cancel an offset of the data, whose digits its sums would lose.
LARGEST_SHIFT = 16
# With a larger scale, a weight or a partial sum could overflow. A larger shift rounds the data,
# which may be its purpose: adding and subtracting 1.5 * 2**23 leaves the nearest integer.
_LARGEST_FOLDED_SCALE, _LARGEST_FOLDED_SHIFT = 1e12, 2**18


class Affine(NamedTuple):
    """`x * scale + shift`. Each is a number, or a vector in float64 with one for each channel."""

    scale: Any = 1.0
    shift: Any = 0.0

    def then(self, later: Affine) -> Affine:
        return Affine(self.scale * later.scale, self.shift * later.scale + later.shift)

    def can_fold(self) -> bool:
        """Whether a layer's weight and bias can take it in. Not if it holds a NaN."""
        is_mild = np.abs(self.scale).max() < _LARGEST_FOLDED_SCALE
        return bool(is_mild and np.abs(self.shift).max() < _LARGEST_FOLDED_SHIFT)


def affine_of(node: Node | None, rank: int, channels: int) -> tuple[Value, Affine] | None:
    """Return the node's operand and what it does to that, unless its constants could broadcast it.

    The operand is taken to have this rank and so many channels.
    """
    if not node or len(node.outputs) > 1:
        return None
    operands = [value for value in node.inputs if value and value.constant is None]
    if len(operands) != 1:
        return None
    if node.op == "BatchNormalization" and node.inputs[0] is operands[0]:
        affine = _of_batch_norm(node, channels)
    elif node.op in ("Add", "Sub", "Mul", "Div") and len(node.inputs) == 2 and not node.attributes:
        affine = _of_arithmetic(node, rank, channels)
    else:
        return None
    return (operands[0], affine) if affine and affine.can_fold() else None


def _of_batch_norm(node: Node, channels: int) -> Affine | None:
    parameters = [node.constant(position) for position in range(1, 5)]
    if node.attributes.get("training_mode") or any(np.shape(x) != (channels,) for x in parameters):
        return None
    gamma, beta, mean, variance = np.array(parameters, np.float64)
    scale = gamma / np.sqrt(variance + node.attributes.get("epsilon", EPSILON))
    return Affine(scale, beta - mean * scale)


def _of_arithmetic(node: Node, rank: int, channels: int) -> Affine | None:
    is_first = node.constant(0) is not None
    array = node.constant(0 if is_first else 1)
    if not isinstance(array, np.ndarray) or array.ndim > rank or array.dtype.kind != "f":
        return None
    shape = (1,) * (rank - array.ndim) + array.shape
    if array.size != 1 and not array.size == shape[1] == channels:
        return None
    numbers = array.astype(np.float64).reshape(-1 if array.size > 1 else ())
    if node.op == "Add":
        return Affine(shift=numbers)
    if node.op == "Mul":
        return Affine(scale=numbers)
    if node.op == "Sub":
        return Affine(-1.0, numbers) if is_first else Affine(shift=-numbers)
    return None if is_first else Affine(scale=1 / numbers)
