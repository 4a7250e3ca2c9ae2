"""Turns a product with a constant matrix into `opsmith.Dense`, whose weight can be prepared."""

from __future__ import annotations

from functools import cache

import numpy as np

from opsmith.onnx._ir.graph import Graph, Node, Size, Value, constant, fuse

_TURNS_ITS_DATA = ("transA", "transBatchA", "transBatchB")
_ATTRIBUTES = {"alpha", "beta", "transB", *_TURNS_ITS_DATA}


def make_dense_layers(graph: Graph) -> None:
    @cache  # Layers that shared a weight still do.
    def transposed(weight: Value) -> Value:
        return constant(weight.constant.T, weight.name)

    for node in graph.each("MatMul", "Gemm", "com.microsoft.FusedMatMul"):
        x, weight = node.input(0), node.input(1)
        if x and weight and _is_dense(node):
            as_stored = node.attributes.get("transB")
            dense = Node("opsmith.Dense", [x, weight if as_stored else transposed(weight)])
            fuse([node], _scaled_and_shifted(dense, node))
    for node in graph.each("opsmith.Dense"):
        _drop_reshapes(node)


def _is_dense(node: Node) -> bool:
    weight, attributes = node.constant(1), node.attributes
    if not isinstance(weight, np.ndarray) or weight.ndim != 2 or weight.size == 0:
        return False
    if weight.dtype.kind != "f" and weight.dtype.name != "bfloat16":
        return False
    if attributes.keys() - _ATTRIBUTES or any(map(attributes.get, _TURNS_ITS_DATA)):
        return False
    return attributes.get("beta", 1) == 1 or not node.input(2) or node.constant(2) is not None


def _scaled_and_shifted(dense: Node, gemm: Node) -> Node:
    """Spell out a Gemm's `alpha`, `beta` and C, which later passes fold in where they can."""
    alpha, beta, c = gemm.attributes.get("alpha", 1), gemm.attributes.get("beta", 1), gemm.input(2)
    dtype = dense.constant(1).dtype if gemm.output.dtype is None else gemm.output.dtype

    def followed(node: Node, op: str, operand: Value) -> Node:
        node.origins, node.output.dtype, node.output.shape = gemm.origins, dtype, gemm.output.shape
        return Node(op, [node.output, operand])

    last = dense if alpha == 1 else followed(dense, "Mul", constant(np.array(alpha, dtype)))
    if not c or not beta:
        return last
    if c.constant is not None:
        shift = (beta * c.constant).astype(c.dtype)
        c = constant(shift[0] if shift.ndim == 2 and len(shift) == 1 else shift)
        if last is dense and c.shape == dense.constant(1).shape[:1]:
            dense.set_input(2, c)
            return dense
    return followed(last, "Add", c)


def _drop_reshapes(dense: Node) -> None:
    """Gemm takes only matrices, so exporters join the leading axes, and part them afterwards."""
    before, after = dense.inputs[0] and dense.inputs[0].producer, dense.output.only_reader
    if not (before and before.op in ("Reshape", "Flatten") and after and after.op == "Reshape"):
        return
    x, outputs = before.inputs[0], dense.constant(1).shape[0]
    if x and x.shape and _gives(after, (*x.shape[:-1], outputs)) and not dense.input(3):
        whole = Node("opsmith.Dense", [x, *dense.inputs[1:]], **dense.attributes)
        fuse([before, dense, after], whole)


def _gives(reshape: Node, shape: tuple[Size, ...]) -> bool:
    """What it asks for counts too, though for empty data it would take a 0 as a size to copy."""
    target = reshape.input(1)
    asked = None if not target or target.content is None else tuple(target.content.ravel())
    return shape in (reshape.output.shape, asked)
