"""Swaps the dense layers' arrays for `Weight`s, one at a time, so that each is freed at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith._core.weights import prepare_dense
from opsmith.ffi import get_function
from opsmith.onnx._ir.graph import Graph, Node, constant

_BLOCK_VALUES = 1 << 16  # A weight is examined in blocks that stay in the cache.
_WORTH_NARROWING = 1 << 16  # Values. A smaller weight is read from the cache in any case.
_MOST_TWINS = 4  # To compare a table with, so that no file makes this quadratic.

_cast = get_function("runtime.cast")


def prepare_weights(graph: Graph, weights: str | None) -> None:
    """It takes the subgraphs too, so that branches share a weight. `weights` is the format."""
    layers: dict[Any, list[Node]] = defaultdict(list)
    lookups: dict[Any, list[Node]] = defaultdict(list)
    for node in (node for each in graph.with_subgraphs() for node in each.nodes()):
        if node.op == "opsmith.Dense" and isinstance(node.constant(1), np.ndarray):
            layers[_place(node.constant(1)), _is_in_float32(node)].append(node)
        elif node.op == "Gather" and _is_lookup(node):
            lookups[_place(node.constant(0))].append(node)
    if weights is None:
        _tie_tables(layers, lookups)

    for (place, is_in_float32), readers in layers.items():
        matrix = readers[0].constant(1)
        # A named format stands for float32.
        name = (weights or _exact_format(matrix)) if is_in_float32 else None
        weight = prepare_dense(matrix, name)
        for node in readers:
            node.set_input(1, constant(weight))
        if weights is None:
            for node in lookups.pop(place, ()):
                _look_up_in(node, weight)


def _place(array: Array) -> tuple[Any, ...]:
    """Arrays that are alive together and have one place hold the same values."""
    return array.shape, array.dtype, array.strides, array.__array_interface__["data"][0]


def _is_in_float32(dense: Node) -> bool:
    x = dense.inputs[0]
    return bool((dense.constant(1).dtype if not x or x.dtype is None else x.dtype) == np.float32)


def _is_lookup(gather: Node) -> bool:
    table = gather.constant(0)
    return isinstance(table, np.ndarray) and table.ndim == 2 and not gather.attributes.get("axis")


def _look_up_in(gather: Node, weight: Any) -> None:
    """In a float16 model, the weight may stand for float32, and a Cast to that then follows."""
    cast = gather.output.only_reader
    is_widened = cast and cast.op == "Cast" and cast.output.dtype == weight.dtype
    if is_widened or weight.dtype == gather.constant(0).dtype:
        gather.set_input(0, constant(weight))
        gather.output.dtype = weight.dtype


def _tie_tables(layers: dict[Any, list[Node]], lookups: dict[Any, list[Node]]) -> None:
    """Exporters store a table twice if it is the last layer's weight too. This frees one."""
    by_kind = defaultdict(list)
    for (place, _), readers in layers.items():
        by_kind[place[:2]].append((place, readers[0].constant(1)))
    for own in list(lookups):
        for place, matrix in by_kind[own[:2]][-_MOST_TWINS:]:
            if place == own:
                break
            if _have_equal_bits(lookups[own][0].constant(0), matrix):
                for node in lookups.pop(own):
                    node.set_input(0, constant(matrix))
                    lookups[place].append(node)
                break


def _blocks(matrix: Array) -> Iterator[Array]:
    rows = max(_BLOCK_VALUES // matrix.shape[1], 1)
    return (matrix[first : first + rows] for first in range(0, len(matrix), rows))


def _have_equal_bits(a: Array, b: Array) -> bool:
    bits = f"u{a.itemsize}"
    return all(
        np.array_equal(one.view(bits), _cast(other, other.dtype, None).view(bits))
        for one, other in zip(_blocks(a), _blocks(b), strict=True)
    )


def _exact_format(matrix: Array) -> str:
    """Many models are trained in 16 bits and exported in 32. Half then gives the same results."""
    if matrix.dtype != np.float32 or matrix.size < _WORTH_NARROWING:
        return str(matrix.dtype.name)
    in_memory_order = matrix.T if matrix.flags.f_contiguous else matrix
    for name, fits in (("bfloat16", _fits_bfloat16), ("float16", _fits_float16)):
        if fits(in_memory_order[0]) and all(map(fits, _blocks(in_memory_order))):
            return name
    return "float32"


def _fits_bfloat16(values: Array) -> bool:
    return not np.bitwise_or.reduce(values.view(np.uint32), None) & 0xFFFF


def _fits_float16(values: Array) -> bool:
    narrow = _cast(values, np.dtype(np.float16), None)
    return np.array_equal(values, _cast(narrow, values.dtype, None))
