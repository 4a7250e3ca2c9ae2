"""The nodes into which passes gather what a model computes from shapes alone."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._ir.graph import Graph, Node
from opsmith.onnx._ir.sizes import Symbol, evaluate
from opsmith.onnx._running.program import Program
from opsmith.onnx._running.registry import Function, builds

_MOST_ENTRIES = 8


@builds("opsmith.Sizes")
def sizes(
    node: Node, *, formulas: Array, axes: dict[Symbol, tuple[int, int]], dtype: Any
) -> Function:
    """`axes` says at which input and axis to measure each symbol that the formulas need."""
    elements, shape, places = list(formulas.flat), formulas.shape, list(axes.items())

    def evaluated(*inputs: Array) -> Array:
        known = {size: inputs[position].shape[axis] for size, (position, axis) in places}
        return np.array([evaluate(each, known) for each in elements], dtype).reshape(shape)

    return evaluated


@builds("opsmith.FromShapes")
def from_shapes(
    node: Node, *, body: Graph, measured: int, stamps: int, most_bytes: int
) -> Function:
    """Its inputs are the values to measure, then earlier steps' stamps, then those steps' results.

    Its last result is its own stamp, which is the same object for as long as the others are.
    """
    program, memory = Program(body), _Memory(most_bytes)

    def recalled(*inputs: Any) -> Any:
        key = (*[x.shape for x in inputs[:measured]], *inputs[measured : measured + stamps])
        return memory.results.get(key) or memory.keep(key, program(*inputs))

    return recalled


class _Memory:
    """The latest results, by their keys.

    What it holds is replaced and never changed, so threads need no lock, and a fork finds none
    held. A race can only lose an entry.
    """

    def __init__(self, most_bytes: int) -> None:
        self.results: dict[Any, tuple[Any, ...]] = {}
        self._entries: list[tuple[Any, tuple[Any, ...], int]] = []
        self._most_bytes = most_bytes

    def keep(self, key: Any, computed: Sequence[Any]) -> tuple[Any, ...]:
        arrays = list(map(np.asarray, computed))
        results, size = (*arrays, object()), sum(map(_bytes_held, arrays))
        if size <= self._most_bytes:
            for array in arrays:
                array.setflags(write=False)
            entries = [*self._entries, (key, results, size)][-_MOST_ENTRIES:]
            while sum([held for _, _, held in entries]) > self._most_bytes:
                del entries[0]
            self._entries = entries
            self.results = {each: kept for each, kept, _ in entries}
        return results


def _bytes_held(array: Array) -> int:
    """A view of a constant, which is read-only, holds nothing more."""
    owner = array if array.base is None else array.base
    return owner.nbytes if isinstance(owner, np.ndarray) and owner.flags.writeable else 0
