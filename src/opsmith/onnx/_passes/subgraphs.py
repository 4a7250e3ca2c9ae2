"""Carry constants and facts into the subgraphs of If, Loop and Scan, and facts back out."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.onnx._facts import infer, infer_content
from opsmith.onnx._ir.graph import Graph, Node, Value, constant, replace
from opsmith.onnx._ir.sizes import Symbol

CONTROL = ("If", "Loop", "Scan", "SequenceMap")


def is_well_formed(node: Node) -> bool:
    """Whether it has the subgraphs that it should. If not, building it says what is wrong."""
    given, graphs = len(node.inputs), node.subgraphs
    if node.op == "If":
        branches = [node.attributes.get(name) for name in ("then_branch", "else_branch")]
        return given == node.captures + 1 and all(
            isinstance(each, Graph)
            and (len(each.inputs), len(each.outputs)) == (node.captures, len(node.outputs))
            for each in branches
        )
    return len(graphs) == 1 and len(graphs[0].inputs) == given


def inline_branch(node: Node) -> list[Node] | None:
    """Put the chosen branch in place of an If on a constant, and return the branch's nodes."""
    condition = node.constant(0)
    if node.op != "If" or condition is None or condition.size != 1:
        return None
    branch: Graph = node.attributes["then_branch" if condition.item() else "else_branch"]
    nodes = branch.nodes()
    for parameter, value in zip(branch.inputs, node.inputs[1:], strict=True):
        assert value
        replace(parameter, value)
    for old, new in zip(node.outputs, branch.outputs, strict=True):
        replace(old, new)
    branch.sink.set_inputs([])
    node.attributes = {}
    return nodes


def enter(node: Node) -> None:
    """Tell the subgraphs what is known of their inputs."""
    first = len(node.inputs) - node.captures
    for graph in node.subgraphs:
        seen: dict[Value, Value] = {}
        parameters = graph.inputs[len(graph.inputs) - node.captures :]
        for parameter, value in zip(parameters, node.inputs[first:], strict=True):
            assert value
            parameter.dtype, parameter.shape = value.dtype, value.shape
            parameter.content = value.content
            if value.constant is not None:
                replace(parameter, constant(value.constant))
            elif seen.setdefault(value, parameter) is not parameter:
                replace(parameter, seen[value])
    if node.op == "Loop" and first >= 2:
        body = node.subgraphs[0]
        body.inputs[0].dtype, body.inputs[1].dtype = np.dtype(np.int64), np.dtype(bool)
        _carry(body, node.inputs[2:first], body.inputs[2:first], body.outputs[1:])
    elif node.op == "Scan" and node.version >= 9:
        _enter_scan(node, first)


def _enter_scan(node: Node, given: int) -> None:
    body, scanned = node.subgraphs[0], node.attributes.get("num_scan_inputs", 0)
    states = given - scanned
    axes = node.attributes.get("scan_input_axes") or [0] * scanned
    if not 0 <= states < given or len(axes) != scanned:
        return
    for position, axis in enumerate(axes, states):
        value, parameter = node.inputs[position], body.inputs[position]
        if value and value.shape and -len(value.shape) <= axis < len(value.shape):
            sizes = list(value.shape)
            del sizes[axis]
            parameter.shape = tuple(sizes)
        parameter.dtype = value.dtype if value else None
    _carry(body, node.inputs[:states], body.inputs[:states], body.outputs)


def _carry(body: Graph, initial: list[Any], parameters: list[Value], results: list[Value]) -> None:
    """Suppose that the carried values keep their shapes, and give up what a turn disproves."""
    if None in initial or len(results) < len(parameters):
        return
    for value, parameter in zip(initial, parameters, strict=True):
        parameter.dtype, parameter.shape = value.dtype, value.shape
    for _ in range(3):
        for node in body.nodes():
            infer(node)
            infer_content(node)
        # All are compared before any changes, since a result may be another of the parameters.
        shapes = list(map(_kept_shape, initial, parameters, results))
        if shapes == [parameter.shape for parameter in parameters]:
            return
        for parameter, shape in zip(parameters, shapes, strict=True):
            parameter.shape = shape
    for parameter in parameters:
        parameter.shape = None


def _kept_shape(initial: Value, parameter: Value, result: Value) -> tuple[Any, ...] | None:
    if initial.shape is None or parameter.shape is None or result.rank != parameter.rank:
        return None
    sizes = zip(initial.shape, parameter.shape, result.shape or (), strict=True)
    return tuple(Symbol() if first == size != last else size for first, size, last in sizes)


def leave(node: Node) -> None:
    """Drop the captures that no subgraph reads any longer, and describe the node's results."""
    graphs = node.subgraphs
    unread = [
        position
        for position in range(-node.captures, 0)
        if not any(graph.inputs[position].readers for graph in graphs)
    ]
    for graph in graphs:
        graph.inputs = _without(graph.inputs, unread)
    node.set_inputs(_without(node.inputs, unread))
    node.captures -= len(unread)

    if node.op == "If":
        for output, *choices in zip(node.outputs, *[each.outputs for each in graphs], strict=True):
            _describe_either(output, *choices)
    elif node.op == "Loop" or (node.op == "Scan" and node.version >= 9):
        first = 2 if node.op == "Loop" else 0
        end = len(node.inputs) - node.captures - node.attributes.get("num_scan_inputs", 0)
        carried = zip(node.inputs[first:end], graphs[0].inputs[first:end], strict=True)
        for output, (initial, parameter) in zip(node.outputs, carried, strict=False):
            if initial:
                _describe_either(output, initial, parameter)
        # The shape of what is stacked depends on whether there is any turn.
        stacked = zip(node.outputs[end - first :][::-1], graphs[0].outputs[::-1], strict=False)
        for output, part in stacked:
            output.dtype = part.dtype


def _without(items: list[Any], positions: list[int]) -> list[Any]:
    dropped = set(positions)
    return [item for position, item in enumerate(items, -len(items)) if position not in dropped]


def _describe_either(output: Value, a: Value, b: Value) -> None:
    if a.dtype is not None and b.dtype is not None and a.dtype == b.dtype:
        output.dtype = a.dtype
    if a.shape is not None and b.shape is not None and a.rank == b.rank:
        pairs = zip(a.shape, b.shape, strict=True)
        output.shape = tuple(size if size == other else Symbol() for size, other in pairs)
