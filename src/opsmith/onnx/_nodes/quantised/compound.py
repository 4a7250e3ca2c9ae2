"""The whole layers that ONNX Runtime's dynamic quantiser writes, each as the nodes within it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opsmith.onnx._ir.graph import Graph, Node, Value, constant
from opsmith.onnx._running.program import Program
from opsmith.onnx._running.registry import Function, builds

_FLOAT32 = 1  # TensorProto's number.

Inputs = Sequence[Value | None]


def _attention(inputs: Inputs) -> tuple[str, Inputs]:
    x, weight, bias, x_scale, scale, mask, x_zero, zero_point, past = inputs[:9]
    operands = [x, weight, x_scale, scale, x_zero, zero_point, bias]
    projection = Node("com.microsoft.MatMulIntegerToFloat", operands).output
    return "opsmith.PackedAttention", [projection, None, None, mask, past]


def _embeddings(inputs: Inputs) -> tuple[str, Inputs]:
    grids = zip(inputs[2:7], inputs[8:13], inputs[13:18], strict=True)
    values = [grid[0] and Node("DequantizeLinear", grid).output for grid in grids]
    return "com.microsoft.EmbedLayerNormalization", [*inputs[:2], *values, inputs[7]]


def _lstm(inputs: Inputs) -> tuple[str, Inputs]:
    """Unlike ONNX Runtime's, it does not round the data and the state."""

    def apply(op: str, *operands: Value | None, **attributes: Any) -> Value:
        return Node(op, operands, **attributes).output

    def by_gate(numbers: Value | None) -> Value:
        return apply("Reshape", apply("Cast", numbers, to=_FLOAT32), constant(np.array([0, 1, -1])))

    def weight(levels: Value | None, scale: Value | None, zero_point: Value | None) -> Value:
        centred = apply("Sub", apply("Cast", levels, to=_FLOAT32), by_gate(zero_point))
        return apply("Transpose", apply("Mul", centred, by_gate(scale)), perm=[0, 2, 1])

    weights = weight(inputs[1], *inputs[8:10]), weight(inputs[2], *inputs[10:12])
    return "LSTM", [inputs[0], *weights, *inputs[3:8]]


# Each gives the float node, and its inputs.
COMPOUND: dict[str, Callable[[Inputs], tuple[str, Inputs]]] = {
    "com.microsoft.DynamicQuantizeLSTM": _lstm,
    "com.microsoft.QAttention": _attention,
    "com.microsoft.QEmbedLayerNormalization": _embeddings,
}
_MOST_INPUTS = 18


def take_apart(node: Node, inputs: Inputs) -> Node:
    """Return the last of the nodes that compute from `inputs` what this one does."""
    op, operands = COMPOUND[node.op]([*inputs, *[None] * _MOST_INPUTS])
    return Node(op, operands, len(node.outputs), **node.attributes)


@builds(*COMPOUND)
def build_compound(node: Node, **attributes: Any) -> Function:
    inputs = [Value() for _ in node.inputs]
    given = [old and new for old, new in zip(node.inputs, inputs, strict=True)]
    program = Program(Graph(inputs, take_apart(node, given).outputs))
    if len(node.outputs) == 1:
        return lambda *arrays: program(*arrays)[0]
    return lambda *arrays: tuple(program(*arrays))
