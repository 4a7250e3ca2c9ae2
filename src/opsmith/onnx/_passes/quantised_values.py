"""Takes the integers out of a QDQ model, so that the passes for floats can work on it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opsmith.onnx._ir.graph import Graph, Node, Value, constant, fuse, replace
from opsmith.onnx._nodes.quantised.levels import DEQUANTISE, QUANTISE, level_range
from opsmith.onnx._passes.folding import fold, reads_only_constants

_FLOAT32 = np.dtype(np.float32)
_LARGEST_SCALE = 1e30  # So that the ends of a grid are normal numbers.
# Each result is made of the first input's elements, and would be the same ones after rescaling.
_PICKS = frozenset(
    {"Expand", "Flatten", "Gather", "MaxPool", "Reshape", "Slice", "Split"}
    | {"Squeeze", "Transpose", "Unsqueeze"}
)


def dissolve_quantised_values(graph: Graph) -> None:
    dequantisers = list(graph.each(*DEQUANTISE))
    has_constants = any(map(reads_only_constants, dequantisers))
    rounded: dict[Any, Value] = {}
    for node in dequantisers:
        if reads_only_constants(node):
            _gather_first(node)
        else:
            _round_as_floats(node, rounded)
    if has_constants:
        del dequantisers, rounded
        fold(graph.nodes())


def _gather_first(dequantiser: Node) -> None:
    """A table stays narrow, and only the rows that are looked up are dequantised."""
    table, scale = dequantiser.inputs[0], dequantiser.constant(1)
    gathers = list(dequantiser.output.readers)
    if not (table and table.rank == 2 and scale is not None):
        return
    if any(each.op != "Gather" or each.attributes.get("axis") for each in gathers):
        return
    attributes, grid = dict(dequantiser.attributes), dequantiser.inputs[1:]
    is_by_row = attributes.get("axis", 1) in (0, -2) and scale.size > 1
    if is_by_row and attributes.get("block_size"):
        return
    if is_by_row:  # A row is then one block.
        grid = [each and constant(each.constant.reshape(-1, 1)) for each in grid]
        attributes["block_size"] = table.constant.shape[1]
    rows = len(table.constant)
    if any(each and each.rank == 2 and len(each.constant) != rows for each in grid):
        return
    for gather in gathers:
        inputs = [
            each and _rows(each, gather) if each and each.rank == 2 else each for each in grid
        ]
        whole = Node(dequantiser.op, [_rows(table, gather), *inputs], **attributes | {"axis": -1})
        fuse([dequantiser, gather], whole)


def _rows(table: Value, gather: Node) -> Value:
    node = Node("Gather", [table, gather.inputs[1]])
    node.origins, node.output.dtype = gather.origins, table.dtype
    return node.output


def _round_as_floats(dequantiser: Node, rounded: dict[Any, Value]) -> None:
    """Replace a pair of nodes, and let any that only pick elements between them pick floats."""
    grid = _grid(dequantiser)
    if not grid:
        return
    levels = dequantiser.inputs[0]
    path, source = _trace(levels, lambda value: (value, grid) in rounded)
    if (source, grid) not in rounded:
        values = _rounded(source, grid, dequantiser)
        if not values:
            return
        rounded[source, grid] = values
    for node in path:
        inputs = [rounded[node.inputs[0], grid], *node.inputs[1:]]
        twin = Node(node.op, inputs, len(node.outputs), **node.attributes)
        twin.version, twin.origins = node.version, node.origins
        for old, new in zip(node.outputs, twin.outputs, strict=True):
            new.dtype, new.shape, rounded[old, grid] = _FLOAT32, old.shape, new
    replace(dequantiser.output, rounded[levels, grid])


def _rounded(levels: Value, grid: tuple[float, int], dequantiser: Node) -> Value | None:
    quantiser = levels.producer
    if not quantiser or quantiser.op not in QUANTISE or quantiser.attributes.get("precision"):
        return None
    x, own_grid = quantiser.inputs[0], _grid(quantiser)
    ends = None if levels.dtype is None else level_range(levels.dtype)
    if not (x and own_grid and own_grid[1] == grid[1] and ends and ends[1] < 1 << 16):
        return None
    if x.dtype is not None and x.dtype != _FLOAT32:
        return None
    low, high = (float(end - grid[1]) for end in ends)
    attributes = {"scale": own_grid[0], "low": low, "high": high, "step": grid[0]}
    earlier = _trace(x, lambda value: False)[1].producer
    is_alike = earlier and (earlier.op, earlier.attributes) == ("opsmith.Rounded", attributes)
    if is_alike and own_grid == grid:
        return x  # It is on this grid already.
    node = Node("opsmith.Rounded", [x], **attributes)
    node.origins = tuple(dict.fromkeys(quantiser.origins + dequantiser.origins))
    node.output.dtype, node.output.shape = _FLOAT32, levels.shape
    return node.output


def _trace(value: Any, is_known: Callable[[Value], bool]) -> tuple[list[Node], Value]:
    """Return, in order, the nodes that pick this value's elements, and what they pick from."""
    path = []
    while not is_known(value) and (node := value.producer) and node.op in _PICKS:
        if not node.input(0) or (node.op == "MaxPool" and len(node.outputs) > 1):
            break
        path.append(node)
        value = node.inputs[0]
    return path[::-1], value


def _grid(node: Node) -> tuple[float, int] | None:
    """Return the node's scale and zero point, if each is one constant and the floats are single."""
    scale, zero_point = node.constant(1), node.constant(2) if node.input(2) else np.array(0)
    if scale is None or zero_point is None or scale.size != 1 or zero_point.size != 1:
        return None
    if node.op in DEQUANTISE and node.output.dtype != _FLOAT32:
        return None
    if not (
        scale.dtype == _FLOAT32
        and 1 / _LARGEST_SCALE < scale.item() < _LARGEST_SCALE
        and level_range(zero_point.dtype)
    ):
        return None
    return scale.item(), int(zero_point.item())
