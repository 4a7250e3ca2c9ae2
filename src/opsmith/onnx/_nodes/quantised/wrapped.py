"""ONNX Runtime's QLinear nodes, each a float node between DequantizeLinear and QuantizeLinear."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from opsmith.onnx._ir.graph import Graph, Node, Value
from opsmith.onnx._running.program import Program
from opsmith.onnx._running.registry import Function, builds

# How many quantised operands each float node has. An operand is levels, a scale and a zero point.
_OPERANDS = {
    "Add": 2,
    "AveragePool": 1,
    "Concat": None,
    "GlobalAveragePool": 1,
    "LeakyRelu": 1,
    "Mul": 2,
    "Sigmoid": 1,
    "Softmax": 1,
    "Where": 2,
}
WRAPPED = {f"com.microsoft.QLinear{op}": op for op in _OPERANDS}
_INT8, _UINT8 = 3, 2  # TensorProto's numbers.


@builds(*WRAPPED)
def build_wrapped(node: Node, **attributes: Any) -> Function:
    def program(output_dtype: int) -> Program:
        inputs = [Value() for _ in node.inputs]
        given = [old and new for old, new in zip(node.inputs, inputs, strict=True)]
        return Program(Graph(inputs, [spell_out(node, given, output_dtype)[-1].output]))

    # The result's zero point may be left out, so its type comes from an operand.
    signed, unsigned = program(_INT8), program(_UINT8)
    place = {"Concat": 2, "Where": 1}.get(WRAPPED[node.op], 0)
    return lambda *inputs: (signed if inputs[place].dtype.kind == "i" else unsigned)(*inputs)[0]


def spell_out(node: Node, inputs: Sequence[Value | None], output_dtype: int = 0) -> list[Node]:
    """Return, in order, standard nodes that compute from `inputs` what the node does."""
    op, attributes, nodes = WRAPPED[node.op], dict(node.attributes), []

    def add(kind: str, *operands: Value | None, **keywords: Any) -> Value:
        nodes.append(Node(kind, operands, **keywords))
        return nodes[-1].output

    condition, inputs = (inputs[:1], inputs[1:]) if op == "Where" else ((), inputs)
    count = _OPERANDS[op]
    flat, grid = (inputs[: 3 * count], inputs[3 * count :]) if count else (inputs[2:], inputs[:2])
    if not flat or len(flat) % 3 or len(grid) not in (1, 2):
        raise ValueError(
            "it needs levels, a scale and a zero point for each operand and its result"
        )
    if attributes.pop("channels_last", 0):
        raise NotImplementedError("opsmith lacks channels_last")
    version = attributes.pop("opset", None)
    if op == "Softmax":
        attributes.setdefault("axis", -1)

    operands = [add("DequantizeLinear", *flat[i : i + 3]) for i in range(0, len(flat), 3)]
    result = add(op, *condition, *operands, **attributes)
    nodes[-1].version = version or nodes[-1].version
    add("QuantizeLinear", result, *grid, output_dtype=output_dtype)
    return nodes
