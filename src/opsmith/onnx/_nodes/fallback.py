"""Nodes that we lack, on `onnx.reference`. Only a model that has one imports `onnx`."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType
from typing import Any

from opsmith.onnx._ir.graph import Graph, Node
from opsmith.onnx._running.program import blame
from opsmith.onnx._running.registry import Function, builds, function_for

NEWEST_OPSET = 29  # The last whose changes to the standard nodes we have followed.


def mark_fallbacks(graph: Graph) -> list[str]:
    """Turn each node that we lack into an `opsmith.Fallback`, which no pass knows, and list them.

    A node that the reference lacks too raises NotImplementedError.
    """
    listed: list[str] = []
    for node in graph.nodes():
        for subgraph in node.subgraphs:
            listed += mark_fallbacks(subgraph)
        try:
            if why := _why_lacking(node):
                _reference().check(node, why)
                node.attributes = {"opsmith.op": node.op, **node.attributes}
                node.op = "opsmith.Fallback"
                listed += node.origins
        except Exception as error:
            raise blame(error, node.op, node.origins) from error
    return listed


def _why_lacking(node: Node) -> str | None:
    is_from_the_future = node.version > NEWEST_OPSET and "." not in node.op
    if is_from_the_future and not _reference().is_unchanged_since(node, NEWEST_OPSET):
        return f"opsmith knows it only up to opset {NEWEST_OPSET}"
    try:
        function_for(node)
    except NotImplementedError as error:
        return str(error) or "opsmith lacks it"
    return None


@builds("opsmith.Fallback", random=True)  # For all we know.
def fallback(node: Node, /, **attributes: Any) -> Function:
    function: Function = _reference().function(node, attributes.pop("opsmith.op"), attributes)
    return function


def _reference() -> ModuleType:
    return import_module("opsmith.onnx._nodes.reference")
