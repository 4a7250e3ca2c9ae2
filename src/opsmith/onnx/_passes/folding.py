"""Compute at load the nodes that read only constants, within limits of size and work."""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from math import isqrt, prod
from typing import Any

import numpy as np

from opsmith.onnx._facts import families
from opsmith.onnx._ir.graph import Graph, Node, constant, replace
from opsmith.onnx._running.context import RunContext, release_idle_memory
from opsmith.onnx._running.registry import function_for, is_repeatable

# A node beyond these limits is left for each run to compute.
_LARGEST_RESULT, _MOST_GROWTH = 32 << 20, 8  # In bytes, or times its inputs, whichever is more.
_BASIC_BUDGET, _BUDGET_PER_BYTE = 256 << 20, 64  # Bytes read and written, by all nodes together.
_LARGEST_CONSTANT = 2 << 30  # A small model that computes a larger one is refused.
_PRODUCTS_PER_BYTE = 16  # Multiplications that take as long as moving a byte.

_PRODUCTS = ("Gemm", "MatMul", "MatMulInteger", "QLinearMatMul")
# The work of these, as of the nodes of other domains, may grow as the square of their data.
_COSTLY = (
    *families.POOLS,
    *families.RECURRENT,
    *("Attention", "Conv", "ConvInteger", "ConvTranspose", "DFT", "DeformConv", "Det", "Einsum"),
    *("LRN", "MaxRoiPool", "NonMaxSuppression", "QLinearConv", "RoiAlign", "STFT"),
)


def fold(nodes: Iterable[Node]) -> None:
    """Replace with constants those of these nodes, in order, that read only constants."""
    nodes = list(nodes)
    folder = Folder(nodes)
    for node in nodes:
        if node.is_read():
            folder.fold(node)
    release_idle_memory()


def reads_only_constants(node: Node) -> bool:
    return all(value is None or isinstance(value.constant, np.ndarray) for value in node.inputs)


class Folder:
    """Its budget grows with the constants that these nodes read, so a tiny file gets little."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        stored = constant_bytes(nodes)
        self._budget = _BASIC_BUDGET + _BUDGET_PER_BYTE * stored
        self._largest_allowed = max(_LARGEST_CONSTANT, _MOST_GROWTH * stored)
        self._too_large: dict[Node, int] = {}

    def fold(self, node: Node) -> bool:
        """Return whether the node is gone. One that fails stays, and fails if it ever runs."""
        if not reads_only_constants(node) or not is_repeatable(node) or _has_hidden_size(node):
            return False
        inputs: list[Any] = [value and value.constant for value in node.inputs]
        read = sum(array.nbytes for array in inputs if array is not None)
        limit = max(_LARGEST_RESULT, _MOST_GROWTH * read)
        expected = _result_bytes(node)
        cost = read + _extra_work(node, inputs)
        if expected > limit or cost + expected > self._budget:
            return False
        self._budget -= cost
        try:
            results = _context(limit).run(function_for(node), *inputs)
        except MemoryError as error:
            shape, dtype = getattr(error, "shape", ()), getattr(error, "dtype", np.dtype("u1"))
            self._too_large[node] = prod(shape) * dtype.itemsize
            return False
        except Exception:
            return False
        results = results if type(results) is tuple else (results,)
        arrays = [each for each in results if isinstance(each, np.ndarray | np.generic)]
        if len(arrays) < max(len(results), len(node.outputs)):
            return False
        written = sum(array.nbytes for array in arrays)
        self._budget -= min(written, limit)
        if written > limit:
            self._too_large[node] = written
            return False
        for output, array in zip(node.outputs, arrays, strict=False):
            replace(output, constant(array))
        return True

    def refuse_huge_constants(self, graph: Graph) -> None:
        """Raise MemoryError if every run of the graph would compute one."""
        fixed: set[Node | None] = set()
        for node in graph.nodes():
            inputs = [value for value in node.inputs if value and value.constant is None]
            if node.subgraphs or not all(value.producer in fixed for value in inputs):
                continue
            fixed.add(node)
            size = self._too_large.get(node) or _result_bytes(node)
            if size > self._largest_allowed:
                raise MemoryError(
                    f"node {node}: it asks for a constant of {size:,} bytes, "
                    f"but the most that it may compute is {self._largest_allowed:,}"
                )


@lru_cache(2)
def _context(largest_array: int) -> RunContext:
    return RunContext(largest_array=largest_array)


def constant_bytes(nodes: Iterable[Node]) -> int:
    """Of all the constants that the nodes and their subgraphs read."""
    return sum(_constant_sizes(nodes).values())


def _constant_sizes(nodes: Iterable[Node]) -> dict[int, int]:
    """Return the bytes of each array that the nodes read, by its identity."""
    sizes = {}
    for node in nodes:
        for value in node.inputs:
            if value and value.constant is not None:
                sizes[id(value.constant)] = value.constant.nbytes
        for subgraph in node.subgraphs:
            sizes |= _constant_sizes(subgraph.nodes())
    return sizes


def _has_hidden_size(node: Node) -> bool:
    """Strings and sequences take memory that the limits do not see."""
    values = filter(None, [*node.inputs, *node.outputs])
    return "Sequence" in node.op or any(value.dtype == object for value in values)


def _result_bytes(node: Node) -> int:
    """As far as the facts tell."""
    total = 0
    for output in node.outputs:
        shape: Any = output.shape
        if shape is not None and all(isinstance(size, int) for size in shape):
            total += prod(shape) * (1 if output.dtype is None else output.dtype.itemsize)
    return total


def _extra_work(node: Node, inputs: list[Any]) -> int:
    """Return a bound on its arithmetic, as the bytes that could be moved meanwhile."""
    if node.op not in _PRODUCTS and node.op not in _COSTLY and "." not in node.op:
        return 0
    sizes = sorted([_result_bytes(node), *[each.size for each in inputs if each is not None]])
    if node.op in _PRODUCTS:
        return isqrt(prod(sizes[-3:])) // _PRODUCTS_PER_BYTE
    if node.op in families.DEQUANTISERS:
        return 0
    work: int = prod(sizes) if node.op == "Einsum" else sizes[-1] ** 2
    return work // _PRODUCTS_PER_BYTE
