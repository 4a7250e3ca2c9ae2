"""Make one node of a run of transposes or of reshapes, and give a Reshape a constant target."""

from __future__ import annotations

from contextlib import suppress
from math import prod
from typing import Any

import numpy as np

from opsmith.onnx._facts import families
from opsmith.onnx._facts.rules import NO_ANSWER, Shape, axes_of, entries, shape_of
from opsmith.onnx._facts.tensors import permutation
from opsmith.onnx._ir.graph import NEWEST, Node, Value, constant
from opsmith.onnx._ir.sizes import is_at_least

_KEEP_A_SINGLE_ELEMENT = ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum")


def shorten_views(node: Node) -> None:
    """The node's result stays as it was, and so do the facts about it."""
    x = node.input(0)
    if not x:
        return
    with suppress(*NO_ANSWER):
        if node.op == "Transpose" and x.producer and x.producer.op == "Transpose":
            _join_transposes(x.producer, node)
        if node.op in _KEEP_A_SINGLE_ELEMENT:
            _skip_reduction(x, node)
        if node.op in families.RESHAPES and node.output.shape is not None:
            is_joined = x.producer and _join_reshapes(x.producer, node)
            if not is_joined and node.op == "Reshape":
                _reshape_directly(x, node)


def _become(node: Node, op: str, inputs: list[Value | None], **attributes: Any) -> None:
    node.op, node.version, node.attributes = op, NEWEST, attributes
    node.set_inputs(inputs)


def _skip_reduction(x: Value, node: Node) -> None:
    shape, axes = shape_of(node), entries(node, 1, "axes")
    if axes and all(shape[axis] == 1 for axis in axes_of(axes, len(shape))):
        if node.attributes.get("keepdims", 1):
            _become(node, "Identity", [x])
        else:
            _become(node, "Squeeze", [x, _integers(axes)])


def _join_transposes(first: Node, second: Node) -> None:
    inner, outer = permutation(first), permutation(second)
    if len(inner) == len(outer):
        second.origins = first.origins + second.origins
        _become(second, "Transpose", first.inputs[:1], perm=[inner[axis] for axis in outer])


def _join_reshapes(first: Node, second: Node) -> bool:
    source, after = first.input(0), second.output.shape
    if first.op not in families.RESHAPES or not source or after is None:
        return False
    before = source.shape
    if before == after:
        _become(second, "Identity", [source])
    elif any(reader.op == "Gemm" for reader in second.output.readers):
        return False  # A dense layer will do without this one, and read the first.
    elif before is not None and (axes := _added_axes(before, after)):
        _become(second, "Unsqueeze", [source, _integers(axes)])
    elif before is not None and (axes := _added_axes(after, before)):
        _become(second, "Squeeze", [source, _integers(axes)])
    elif not _reshape_directly(source, second):
        return False
    second.origins = first.origins[-8:] + second.origins
    return True


def _added_axes(short: Shape, long: Shape) -> list[int] | None:
    """Return the axes of size 1 by which `long` differs from `short`, if that is all."""
    axes: list[int] = []
    for axis, size in enumerate(long):
        if short[axis - len(axes) :][:1] != (size,):
            axes.append(axis)
    is_all = len(long) - len(axes) == len(short) and all(long[axis] == 1 for axis in axes)
    return axes if is_all else None


def _reshape_directly(source: Value, node: Node) -> bool:
    """Let the node be a Reshape of `source` to a constant target, if one is just equivalent."""
    before: Shape = source.shape or ()
    after: Shape = node.output.shape or ()
    target = [_spelt(size, before[axis : axis + 1]) for axis, size in enumerate(after)]
    if -1 in target:
        free = target.index(-1)
        # Beside a size of 0, a -1 could stand for anything.
        is_determined = all(is_at_least(size, 1) for size in after[:free] + after[free + 1 :])
        was_free = node.op == "Reshape" and entries(node, 1)[free] == -1
        is_same = was_free or (is_determined and prod(before) == prod(after))
        if target.count(-1) > 1 or not is_same:
            return False
    given = node.constant(1)
    is_so = node.op == "Reshape" and given is not None and given.tolist() == target
    if not is_so or node.inputs[0] is not source or node.attributes.get("allowzero"):
        _become(node, "Reshape", [source, _integers(target)])
    return True


def _spelt(size: Any, same_axis: Shape) -> int:
    if isinstance(size, int) and size > 0:
        return size
    return 0 if same_axis == (size,) else -1


def _integers(numbers: list[int]) -> Value:
    return constant(np.array(numbers, np.int64))
