"""Sequences, which are lists, and optionals, which are None when they are empty."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.arguments import checked_axis, integers
from opsmith.onnx._nodes.assembly import joined
from opsmith.onnx._nodes.shapes import cuts
from opsmith.onnx._running.program import Program
from opsmith.onnx._running.registry import Function, builds, computes


@computes("SequenceEmpty")
def sequence_empty(*, dtype: int = 1) -> list[Array]:
    return []


@computes("SequenceConstruct")
def sequence_construct(*tensors: Array) -> list[Array]:
    return list(tensors)


@computes("SequenceLength")
def sequence_length(sequence: list[Array]) -> Array:
    return np.array(len(sequence), np.int64)


@computes("SequenceAt")
def sequence_at(sequence: list[Array], position: Array) -> Array:
    return sequence[_place(position.item(), len(sequence), len(sequence) - 1)]


@computes("SequenceInsert")
def sequence_insert(sequence: list[Array], tensor: Array, position: Any = None) -> list[Array]:
    length = len(sequence)
    place = length if position is None else _place(position.item(), length, length)
    return [*sequence[:place], tensor, *sequence[place:]]


@computes("SequenceErase")
def sequence_erase(sequence: list[Array], position: Any = None) -> list[Array]:
    place = _place(-1 if position is None else position.item(), len(sequence), len(sequence) - 1)
    return [*sequence[:place], *sequence[place + 1 :]]


def _place(position: int, length: int, last: int) -> int:
    if not -length <= position <= last:
        raise IndexError(f"position {position} is out of bounds for a sequence of {length}")
    return position + length if position < 0 else position


@computes("SplitToSequence")
def split_to_sequence(
    x: Array, split: Any = None, *, axis: int = 0, keepdims: int = 1
) -> list[Array]:
    if split is not None and split.ndim:
        return [x[cut] for cut in cuts(x.shape, axis, integers(split))]
    total, size = x.shape[checked_axis(axis, x.ndim)], 1 if split is None else split.item()
    if size < 1:
        raise ValueError(f"split must be positive, got {size}")
    sizes = [min(size, total - start) for start in range(0, total, size)]
    parts = [x[cut] for cut in cuts(x.shape, axis, sizes)]
    return parts if keepdims or split is not None else [part.squeeze(axis) for part in parts]


@computes("ConcatFromSequence")
def concat_from_sequence(sequence: list[Array], *, axis: int, new_axis: int = 0) -> Any:
    return joined([np.expand_dims(each, axis) for each in sequence] if new_axis else sequence, axis)


@builds("SequenceMap")
def sequence_map(node: Node, *, body: Any) -> Function:
    program, count = Program(body), len(node.outputs)
    mapped = len(node.inputs) - node.captures

    def for_each(*inputs: Any) -> Any:
        given, captured, length = inputs[:mapped], inputs[mapped:], len(inputs[0])
        columns = [each if isinstance(each, list) else [each] * length for each in given]
        if any(len(column) != length for column in columns):
            raise ValueError(f"its sequences must be equally long, got {list(map(len, columns))}")
        rows = [program(*row, *captured) for row in zip(*columns, strict=True)]
        results = tuple([row[output] for row in rows] for output in range(count))
        return results if count > 1 else results[0]

    return for_each


@computes("Optional")
def optional(content: Any = None, *, type: Any = None) -> Any:
    return content


@computes("OptionalHasElement")
def optional_has_element(content: Any = None) -> Array:
    return np.array(content is not None)


@computes("OptionalGetElement")
def optional_get_element(content: Any) -> Any:
    if content is None:
        raise ValueError("its input is an empty optional")
    return content
