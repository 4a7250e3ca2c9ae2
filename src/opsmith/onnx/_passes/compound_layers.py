"""Bring out the products and sums that `com.microsoft` nodes hide, for other passes to fuse."""

from __future__ import annotations

from opsmith.onnx._ir.graph import Graph, Node, Value, constant, fuse, replace
from opsmith.onnx._nodes.transformers.norms import MICROSOFT_EPSILON

_NORMS_OF_SUMS = {
    "com.microsoft.SkipLayerNormalization": "LayerNormalization",
    "com.microsoft.SkipSimplifiedLayerNormalization": "RMSNormalization",
}


def split_compound_layers(graph: Graph) -> None:
    for node in graph.each(*_NORMS_OF_SUMS):
        _split_sum(node)
    for node in graph.each("com.microsoft.Attention"):
        _split_projection(node)
    for node in graph.each("com.microsoft.MultiHeadAttention"):
        _split_bias(node)


def _part(whole: Node, op: str, *inputs: Value | None) -> Value:
    node = Node(op, inputs)
    node.origins = whole.origins
    return node.output


def _split_sum(node: Node) -> None:
    op = _NORMS_OF_SUMS[node.op]
    x, skip, gamma = map(node.input, range(3))
    beta, bias = map(node.input, (3, 4)) if op == "LayerNormalization" else (None, node.input(3))
    if not (x and skip and gamma) or any(output.readers for output in node.outputs[1:3]):
        return
    total = _part(node, "Add", _part(node, "Add", x, bias) if bias else x, skip)
    epsilon = node.attributes.get("epsilon", MICROSOFT_EPSILON)
    norm = Node(op, filter(None, (total, gamma, beta)), epsilon=epsilon)
    for output in node.outputs[3:]:
        replace(output, total)
    fuse([node], norm)
    if not norm.is_read():
        norm.set_inputs([])


def _split_projection(node: Node) -> None:
    x, weights, bias = map(node.input, range(3))
    if not (x and weights):
        return
    projection = _part(node, "MatMul", x, weights)
    if bias:
        projection = _part(node, "Add", projection, bias)
    inputs = [projection, None, None, *node.inputs[3:]]
    fuse([node], Node("opsmith.PackedAttention", inputs, len(node.outputs), **node.attributes))


def _split_bias(node: Node) -> None:
    """It holds the biases of the three products that come before."""
    bias, widths = node.constant(3), [_width_of_product(value) for value in node.inputs[:3]]
    if bias is None or not all(widths) or bias.shape != (sum(widths),):
        return
    if widths[0] != widths[1] or node.attributes.get("num_heads") == 1:
        return  # The key may be a cache of heads, which takes no bias.
    parts = bias[: widths[0]], bias[widths[0] : -widths[2]], bias[-widths[2] :]
    sums = [_part(node, "Add", node.inputs[i], constant(part)) for i, part in enumerate(parts)]
    node.set_inputs([*sums, None, *node.inputs[4:]])


def _width_of_product(value: Value | None) -> int:
    """0 unless it is a product with a constant matrix."""
    node = value.producer if value else None
    weight = node.constant(1) if node and node.op == "MatMul" else None
    return weight.shape[1] if weight is not None and weight.ndim == 2 else 0
