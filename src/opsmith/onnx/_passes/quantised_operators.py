"""Spells the QOperator form as the QDQ form: float nodes between Dequantize and Quantize.

It runs before the facts are inferred, which thus need no rules for these nodes.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.onnx._ir.graph import Graph, Node, Value, constant, fuse
from opsmith.onnx._nodes.quantised.compound import COMPOUND, take_apart
from opsmith.onnx._nodes.quantised.wrapped import WRAPPED, spell_out

_GEMM = "com.microsoft.QGemm"
_FLOAT_OPS = {"QLinearConv": "Conv", "QLinearMatMul": "MatMul", _GEMM: "Gemm"}


def spell_quantised_operators(graph: Graph) -> None:
    for node in graph.each(*COMPOUND):
        fuse([node], take_apart(node, node.inputs))
    for node in graph.each(*WRAPPED, *_FLOAT_OPS):
        parts = _layer(node) if node.op in _FLOAT_OPS else _wrapped(node)
        for part in parts:
            part.origins = node.origins
        if parts:
            fuse([node], parts[-1])


def _wrapped(node: Node) -> list[Node]:
    """Without its zero point, the result's dtype is not yet known."""
    if node.op.endswith("Concat"):
        zero_point = node.input(1)
    else:
        zero_point = node.inputs[-1] if len(node.inputs) in (5, 8, 9) else None
    return spell_out(node, node.inputs) if zero_point else []


def _layer(node: Node) -> list[Node]:
    x, x_scale, x_zero, w, w_scale, w_zero, *rest = map(node.input, range(9))
    scale, zero_point, bias = (*rest[1:], rest[0]) if node.op == _GEMM else rest
    is_by_rows = node.op == "QLinearConv" or node.attributes.get("transB")
    outputs = _outputs(w, 0 if is_by_rows else -1)
    scales = [each.constant for each in (x_scale, w_scale, scale) if each]
    if not (x and w and x_scale and w_scale) or (scale and not zero_point):
        return []
    if not all(_fits(each, 1) for each in (x_scale, x_zero, scale, zero_point)):
        return []
    if not all(_fits(each, outputs) for each in (w_scale, w_zero, bias)):
        return []
    if any(each.dtype != np.float32 for each in scales):
        return []

    parts = [
        Node("DequantizeLinear", [x, x_scale, x_zero]),
        Node("DequantizeLinear", [w, w_scale, w_zero], axis=0 if is_by_rows else -1),
    ]
    operands = [part.output for part in parts]
    if bias:
        unit = scales[0].reshape(()) * scales[1] * np.float32(node.attributes.get("alpha", 1))
        operands.append(constant(bias.constant.astype(np.float32) * unit))
    parts.append(Node(_FLOAT_OPS[node.op], operands, **node.attributes))
    if scale:
        parts.append(Node("QuantizeLinear", [parts[-1].output, scale, zero_point]))
    return parts


def _outputs(weight: Value | None, axis: int) -> int:
    """1 unless the weight is a constant, so that only whole tensors may then have scales."""
    array: Any = weight and weight.constant
    return int(array.shape[axis]) if array is not None and array.ndim > 1 else 1


def _fits(value: Value | None, count: int) -> bool:
    """Whether it is left out, or is a constant of one number or of `count`."""
    return not value or (
        value.constant is not None and value.constant.shape in ((), (1,), (count,))
    )
