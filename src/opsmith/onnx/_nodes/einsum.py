"""Einsum. Floats are contracted two operands at a time, from the left, by our matrix product."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.dense import matmul
from opsmith.onnx._nodes.memory import reshaped, widened
from opsmith.onnx._running.registry import Function, builds

_TERM = re.compile(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*")


class _Labelled(NamedTuple):
    array: Array
    labels: str  # A character for each axis.

    def size(self, label: str) -> int:
        return int(self.array.shape[self.labels.index(label)])

    def arranged(self, labels: str) -> Array:
        return self.array.transpose([self.labels.index(label) for label in labels])

    def keeping(self, wanted: Collection[str]) -> _Labelled:
        """Take the diagonal where a label repeats, and sum over those that are not wanted."""
        kept = "".join(label for label in dict.fromkeys(self.labels) if label in wanted)
        if kept == self.labels:
            return self
        axes, kept_axes = ([*map(self.labels.index, each)] for each in (self.labels, kept))
        return _Labelled(np.asarray(np.einsum(self.array, axes, kept_axes)), kept)


@builds("Einsum")
def build_einsum(node: Node, *, equation: str) -> Function:
    equation = equation.replace(" ", "")

    def einsum(*operands: Array) -> Any:
        terms, wanted = _parse(equation, tuple(each.ndim for each in operands))
        dtype = operands[0].dtype
        if dtype.kind in "biu":
            return np.einsum(equation, *operands)
        result = _Labelled(widened(operands[0]), terms[0])
        for i in range(1, len(operands)):
            other = _Labelled(widened(operands[i]), terms[i])
            result = _contract(result, other, wanted + "".join(terms[i + 1 :]))
        return result.keeping(wanted).arranged(wanted).astype(dtype, copy=False)

    return einsum


@lru_cache(256)
def _parse(equation: str, ranks: tuple[int, ...]) -> tuple[Sequence[str], str]:
    """Return the labels of each operand and of the result, with labels for an ellipsis too."""
    sources, arrow, target = equation.partition("->")
    terms = sources.split(",")
    if len(terms) != len(ranks) or not all(map(_TERM.fullmatch, [*terms, target])):
        raise ValueError(f"{equation!r} is not an equation for {len(ranks)} operands")
    counts = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    for term, count in zip(terms, counts, strict=True):
        if count < 0 or (count and "." not in term):
            raise ValueError(f"{equation!r} does not fit operands with {list(ranks)} axes")
    if not arrow:
        uses = Counter(filter(str.isalpha, sources))
        target = "..." + "".join(sorted(label for label in uses if uses[label] == 1))

    unnamed = "".join(chr(0x100 + axis) for axis in range(max(counts)))
    terms = [
        term.replace("...", unnamed[len(unnamed) - count :])
        for term, count in zip(terms, counts, strict=True)
    ]
    target = target.replace("...", unnamed)
    if len(set(target)) < len(target) or not set(target) <= set("".join(terms)):
        raise ValueError(f"the result of {equation!r} must have labels of its operands, once each")
    return terms, target


def _contract(a: _Labelled, b: _Labelled, wanted: str) -> _Labelled:
    a = a.keeping(wanted + b.labels)
    b = b.keeping(wanted + a.labels)
    shared = [label for label in a.labels if label in b.labels]
    batch = "".join(label for label in shared if label in wanted)
    summed = "".join(label for label in shared if label not in wanted)
    rows = "".join(label for label in a.labels if label not in shared)
    columns = "".join(label for label in b.labels if label not in shared)
    depth = np.broadcast_shapes(tuple(map(a.size, summed)), tuple(map(b.size, summed)))

    def as_matrices(x: _Labelled, own: str) -> Any:
        leading, sizes = [*map(x.size, batch)], [*map(x.size, own)]
        array, full = x.arranged(batch + own + summed), (*leading, *sizes, *depth)
        if array.shape != full:
            array = np.broadcast_to(array, full)
        return reshaped(array, (*leading, prod(sizes), prod(depth)))

    product = matmul(as_matrices(a, rows), as_matrices(b, columns).swapaxes(-1, -2))
    shape = (*product.shape[:-2], *map(a.size, rows), *map(b.size, columns))
    return _Labelled(product.reshape(shape), batch + rows + columns)
