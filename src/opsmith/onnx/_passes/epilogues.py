"""Lets a layer add a residual and apply an activation while its sums are still in registers."""

from __future__ import annotations

from opsmith.onnx._ir.graph import Graph, Node, Value, fuse

_LAYERS = ("opsmith.Dense", "opsmith.Conv", "opsmith.ConvTranspose")
_BIAS, _RESIDUAL = 2, 3


def fuse_epilogues(graph: Graph) -> None:
    """Only the Add reads the layer, so the residual cannot depend on it: there are no cycles."""
    places = {node: place for place, node in enumerate(graph.nodes())}
    for node in list(places):
        if node.op in ("Add", "Sum") and len(node.inputs) == 2 and not node.attributes:
            choices = [
                (layer, residual)
                for value, residual in (node.inputs, node.inputs[::-1])
                if (layer := _open_layer(value)) and residual and _can_add(layer, residual)
            ]
            if choices:
                # The other operand is ready by the time that the later layer runs.
                layer, residual = max(choices, key=lambda choice: places[choice[0]])
                inputs = [*layer.inputs[:_BIAS], layer.input(_BIAS), residual]
                places[_merged(layer, node, inputs)] = places[node]
        elif node.op == "opsmith.Activation" and (layer := _open_layer(node.inputs[0])):
            _merged(layer, node, layer.inputs).attributes["activation"] = node.attributes["kind"]


def _merged(layer: Node, reader: Node, inputs: list[Value | None]) -> Node:
    whole = Node(layer.op, inputs, **layer.attributes)
    fuse([layer, reader], whole)
    return whole


def _open_layer(value: Value | None) -> Node | None:
    """Return the layer that makes this value, if it has one reader and no activation yet."""
    layer = value.producer if value and value.only_reader else None
    if not layer or layer.op not in _LAYERS or layer.unfused:
        return None
    return None if layer.attributes.get("activation") else layer


def _can_add(layer: Node, residual: Value) -> bool:
    """Not where one side is known to broadcast. A layer checks the rest as it runs."""
    own, other = layer.output.shape, residual.shape
    if layer.input(_RESIDUAL):
        return False
    if own is None or other is None:
        return residual.constant is None
    return len(own) == len(other) and all(
        (a == 1) == (b == 1) for a, b in zip(own, other, strict=True)
    )
