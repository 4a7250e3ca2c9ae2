"""If, Loop and Scan. A subgraph's last inputs are the node's captures."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._ir.dtypes import dtype_of
from opsmith.onnx._ir.graph import Graph, Node
from opsmith.onnx._nodes.arguments import as_many_as_named, checked_axis
from opsmith.onnx._running.program import deferred
from opsmith.onnx._running.registry import Function, builds

_Ways: TypeAlias = tuple[Sequence[int], Sequence[int]]  # Sequences' axes, and their directions.


@builds("If")
def if_(node: Node, *, then_branch: Graph, else_branch: Graph) -> Function:
    for name, branch in [("then_branch", then_branch), ("else_branch", else_branch)]:
        _check_counts(name, branch, node, 0, len(node.outputs))
    if_true, if_false = deferred(then_branch), deferred(else_branch)
    has_one_output = len(node.outputs) == 1

    def chosen(condition: Array, *captured: Any) -> Any:
        program = if_true() if _single(condition, "its condition") else if_false()
        results = program(*captured)
        return results[0] if has_one_output else results

    return chosen


@builds("Loop")
def loop(node: Node, *, body: Graph) -> Function:
    given = len(node.inputs) - node.captures
    if not 2 <= given <= len(node.outputs) + 2:
        raise ValueError("it needs a trip count, a condition, and an output for each other input")
    _check_counts("body", body, node, given, len(node.outputs) + 1)
    program, count = deferred(body), given - 2
    stackers = [_Stacker(body, position, 0) for position in range(1 + count, len(body.outputs))]
    # ONNX Runtime lets a body declare these two as vectors.
    turn_shape, flag_shape = [(1,) * bool(shape) for _, shape in body.declared_inputs[:2]]

    def looped(trips: Any, condition: Any, *others: Any) -> tuple[Any, ...]:
        carried: Sequence[Any] = others[:count]
        captured = others[count:]
        most = sys.maxsize if trips is None else _single(trips, "its trip count")
        goes_on = condition is None or _single(condition, "its condition")
        step, going, rows = program(), np.full(flag_shape, True), []
        going.flags.writeable = False
        for turn in range(most if goes_on else 0):
            results = step(np.array(turn, np.int64).reshape(turn_shape), going, *carried, *captured)
            carried = results[1 : 1 + count]
            if stackers:
                rows.append(results[1 + count :])
            if not _single(results[0], "the body's condition"):
                break
        stacks = [stack([row[place] for row in rows]) for place, stack in enumerate(stackers)]
        return (*carried, *stacks)

    return as_many_as_named(node, looped)


@builds("Scan", since=9)
def scan(
    node: Node,
    *,
    body: Graph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> Function:
    given = len(node.inputs) - node.captures
    inward = (scan_input_axes, scan_input_directions)
    outward = (scan_output_axes, scan_output_directions)
    return as_many_as_named(node, _scanner(node, body, given, num_scan_inputs, inward, outward))


@builds("Scan", since=8)
def scan_of_batches(
    node: Node, *, body: Graph, num_scan_inputs: int, directions: Sequence[int] = ()
) -> Function:
    given = len(node.inputs) - node.captures - 1
    scanned = _scanner(node, body, given, num_scan_inputs, ((), directions), ((), ()))
    count = given - num_scan_inputs

    def one_by_one(lengths: Any, *inputs: Any) -> tuple[Array, ...]:
        states, sequences, captured = inputs[:count], inputs[count:given], inputs[given:]
        batch, longest = sequences[0].shape[:2]
        lengths = [longest] * batch if lengths is None else lengths.tolist()
        if {len(each) for each in (*states, *sequences, lengths)} != {batch} or not batch:
            raise ValueError("its inputs must have one batch size, which is not 0")
        if not all(0 < length <= longest for length in lengths):
            raise ValueError(f"sequence_lens must be from 1 to {longest}, got {lengths}")
        rows = []
        for item, length in enumerate(lengths):
            starts = [each[item, ...] for each in states]
            row = scanned(*starts, *[each[item, :length] for each in sequences], *captured)
            rows.append([*row[:count], *[_lengthened(each, longest) for each in row[count:]]])
        return tuple(map(np.stack, zip(*rows, strict=True)))

    return as_many_as_named(node, one_by_one)


def _lengthened(x: Array, length: int) -> Array:
    return np.concatenate([x, np.zeros((length - len(x), *x.shape[1:]), x.dtype)])


def _scanner(
    node: Node, body: Graph, given: int, scanned: int, inward: _Ways, outward: _Ways
) -> Function:
    count = given - scanned
    if not 0 <= count < given or count > len(node.outputs):
        raise ValueError(f"num_scan_inputs is {scanned}, which its inputs and outputs do not suit")
    _check_counts("body", body, node, given, len(node.outputs))
    program = deferred(body)
    sources = _axes_and_directions(inward, scanned)
    targets = _axes_and_directions(outward, len(node.outputs) - count)
    stackers = [_Stacker(body, count + place, axis) for place, (axis, _) in enumerate(targets)]

    def scanning(*inputs: Any) -> tuple[Any, ...]:
        states: Sequence[Any] = inputs[:count]
        captured = inputs[given:]
        sequences = [
            np.moveaxis(x, checked_axis(axis, x.ndim), 0)[::direction]
            for x, (axis, direction) in zip(inputs[count:given], sources, strict=True)
        ]
        lengths = list(map(len, sequences))
        if len(set(lengths)) > 1:
            raise ValueError(f"its sequences must be equally long, got {lengths}")
        step, rows = program(), []
        for turn in range(lengths[0]):
            results = step(*states, *[each[turn, ...] for each in sequences], *captured)
            states = results[:count]
            rows.append(results[count:])
        columns = ([row[place] for row in rows[::way]] for place, (_, way) in enumerate(targets))
        return (*states, *[stack(column) for stack, column in zip(stackers, columns, strict=True)])

    return scanning


def _axes_and_directions(given: _Ways, count: int) -> list[tuple[int, int]]:
    axes, reversals = (each or [0] * count for each in given)
    if not len(axes) == len(reversals) == count or not {0, 1}.issuperset(reversals):
        raise ValueError(f"it needs {count} axes and directions, got {axes} and {reversals}")
    return [(axis, -1 if reverses else 1) for axis, reverses in zip(axes, reversals, strict=True)]


class _Stacker:
    """Joins what one of a body's outputs was in each turn."""

    def __init__(self, body: Graph, position: int, axis: int) -> None:
        output = body.outputs[position]
        code, shape = body.declared_outputs[position]
        self._name, self._axis = output.name, axis
        self._dtype = dtype_of(code) if code else output.dtype
        self._shape = [size if isinstance(size, int) else 0 for size in shape or ()]

    def __call__(self, parts: list[Array]) -> Array:
        if parts:
            if len(shapes := {part.shape for part in parts}) > 1:
                raise ValueError(f"{self._name!r} must keep one shape, but had {sorted(shapes)}")
            return np.stack(parts, self._axis)
        if self._dtype is None:
            raise ValueError(f"it made no turn, and its body declares no type for {self._name!r}")
        return np.moveaxis(np.empty([0, *self._shape], self._dtype), 0, self._axis)


def _check_counts(name: str, graph: Graph, node: Node, inputs: int, outputs: int) -> None:
    got = (len(graph.inputs) - node.captures, len(graph.outputs))
    if got != (inputs, outputs):
        raise ValueError(
            f"{name} must have {inputs} inputs and {outputs} outputs, but has {got[0]} and {got[1]}"
        )


def _single(array: Array, name: str) -> Any:
    if array.size != 1:
        raise ValueError(f"{name} must be one element, but has shape {array.shape}")
    return array.item()
