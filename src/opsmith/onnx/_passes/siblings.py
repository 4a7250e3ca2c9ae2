"""Joins dense layers that read one value, such as query, key and value, into one product.

That saves calls and waits for the threads, which is 2 to 9% of a small transformer's products.
"""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from opsmith._core.weight_levels import stacked
from opsmith.onnx._ir.graph import Graph, Node, constant, replace

_LARGEST_WEIGHT = 1 << 20  # In values. A larger product would not repay the copy of its weight.
_MOST_TOGETHER = 4  # Their results are all held until the last has been read.


def join_siblings(graph: Graph) -> None:
    families: dict[Any, list[Node]] = defaultdict(list)
    for node in graph.each("opsmith.Dense"):
        if _can_join(node, graph):
            weight = node.constant(1)
            held_as = weight.dtype.name if isinstance(weight, np.ndarray) else weight.format
            kind = weight.shape[1], held_as, node.attributes.get("activation")
            families[node.inputs[0], kind].append(node)
    for family in families.values():
        for first in range(0, len(family) - 1, _MOST_TOGETHER):
            _join(family[first : first + _MOST_TOGETHER])


def _can_join(dense: Node, graph: Graph) -> bool:
    """A weight that is shared would be held twice, and a graph's output would need a copy."""
    weight, bias = dense.inputs[1], dense.input(2)
    if not (weight and weight.only_reader):
        return False
    if dense.input(3) or (bias and bias.constant is None) or graph.sink in dense.output.readers:
        return False
    return bool(weight.constant.size <= _LARGEST_WEIGHT)


def _join(layers: list[Node]) -> None:
    sizes = [layer.constant(1).shape[0] for layer in layers]
    weights = [layer.constant(1) for layer in layers]
    is_quantised = not isinstance(weights[0], np.ndarray)
    weight = constant(stacked(weights) if is_quantised else np.concatenate(weights))
    biases, bias = [layer.constant(2) for layer in layers], None
    if given := [each for each in biases if each is not None]:
        parts = [
            np.zeros(size, given[0].dtype) if each is None else each
            for each, size in zip(biases, sizes, strict=True)
        ]
        bias = constant(np.concatenate(parts))

    dense = Node("opsmith.Dense", [layers[0].inputs[0], weight, bias], **layers[0].attributes)
    dense.origins = tuple(origin for layer in layers for origin in layer.origins)
    columns = Node("opsmith.Columns", dense.outputs, len(layers), sizes=sizes)
    for layer, part in zip(layers, columns.outputs, strict=True):
        replace(layer.output, part)
