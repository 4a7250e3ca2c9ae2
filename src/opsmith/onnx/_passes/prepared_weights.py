"""Swaps the dense layers' arrays for `Weight`s, one at a time, so that each is freed at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith._core.weights import prepare
from opsmith.onnx._ir.graph import Graph, Node, constant


def prepare_weights(graph: Graph, weights: str | None) -> None:
    """It takes the subgraphs too, so that branches share a weight. `weights` is the format."""
    layers: dict[Any, list[Node]] = defaultdict(list)
    lookups: dict[Any, list[Node]] = defaultdict(list)
    for node in _all_nodes(graph):
        if node.op == "opsmith.Dense" and isinstance(node.constant(1), np.ndarray):
            layers[_place(node.constant(1)), _format(node, weights)].append(node)
        elif node.op == "Gather" and _is_lookup(node):
            lookups[_place(node.constant(0))].append(node)

    for (place, name), readers in layers.items():
        own_dtype = readers[0].constant(1).dtype
        weight = prepare(readers[0].constant(1), name)
        for node in readers:
            node.set_input(1, constant(weight))
        if weight.dtype == own_dtype and weight.format == own_dtype.name:
            for node in lookups.pop(place, ()):
                node.set_input(0, constant(weight))


def _all_nodes(graph: Graph) -> Iterator[Node]:
    for node in graph.nodes():
        yield node
        for subgraph in node.subgraphs:
            yield from _all_nodes(subgraph)


def _place(array: Array) -> tuple[Any, ...]:
    """Arrays that are alive together and have one place hold the same values."""
    return array.__array_interface__["data"][0], array.shape, array.strides, array.dtype


def _format(dense: Node, asked: str | None) -> str | None:
    """A named format stands for float32, so it serves only layers that compute in that."""
    x, own = dense.inputs[0], dense.constant(1).dtype
    if (own if x is None or x.dtype is None else x.dtype) != np.float32:
        return None
    return asked or str(own.name)


def _is_lookup(gather: Node) -> bool:
    table = gather.constant(0)
    return isinstance(table, np.ndarray) and table.ndim == 2 and not gather.attributes.get("axis")
