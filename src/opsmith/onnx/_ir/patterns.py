"""Patterns over a graph, written as arithmetic: SiLU is `x * Op("Sigmoid", x)`.

The matcher knows that `a * b` is `b * a`. It refuses a match whose inner values have other readers.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from itertools import permutations
from typing import Any, TypeAlias

import numpy as np

from opsmith.onnx._ir.graph import Graph, Node, Value, extract, fuse

_COMMUTATIVE = frozenset({"Add", "And", "Equal", "Max", "Min", "Mul", "Or"})
_CONSTANT_TOLERANCE = 1e-6  # Exporters round such constants as sqrt(2) to float32.

Operand: TypeAlias = "Pattern | float"


class Match:
    """The values that a pattern's names stand for, and its nodes in an order that can run."""

    def __init__(self, values: dict[str, Value], nodes: tuple[Node, ...]) -> None:
        self.values, self.nodes = values, nodes

    def __getitem__(self, name: str) -> Value:
        return self.values[name]

    def get(self, name: str) -> Value | None:
        return self.values.get(name)

    def node(self, name: str) -> Node:
        node = self.values[name].producer
        assert node
        return node

    def number(self, name: str) -> float:
        return float(self.values[name].constant.item())

    def or_unfused(self, whole: Node) -> Node:
        """Let the matched nodes run whenever `whole`'s function returns NotImplemented.

        Its inputs must include every value that those read, but for constants.
        """
        whole.unfused = extract(self.nodes, whole.inputs, self.nodes[-1].outputs)
        return whole

    def is_closed(self) -> bool:
        inner = (output for node in self.nodes[:-1] for output in node.outputs)
        return all(reader in self.nodes for output in inner for reader in output.readers)


class Pattern:
    """`a | b` matches either, the first by preference. A number matches such a constant."""

    name: str | None = None

    def ops(self) -> frozenset[str]:
        """The kinds of node at which a match can end."""
        return frozenset()

    def extend(self, value: Value, reader: Node | None, match: Match) -> Iterator[Match]:
        """Yield each way in which `match` can grow to cover a value that `reader` reads."""
        if self.name in match.values:
            if match.values[self.name] is value:
                yield match
            return
        for found in self._extend(value, reader, match):
            yield Match({**found.values, self.name: value}, found.nodes) if self.name else found

    def _extend(self, value: Value, reader: Node | None, match: Match) -> Iterator[Match]:
        raise NotImplementedError

    def __or__(self, other: Pattern) -> Pattern:
        return OneOf(self, other)

    def __neg__(self) -> Pattern:
        return Op("Neg", self)

    def __add__(self, other: Operand) -> Pattern:
        return Op("Add", self, other)

    def __sub__(self, other: Operand) -> Pattern:
        return Op("Sub", self, other)

    def __mul__(self, other: Operand) -> Pattern:
        return Op("Mul", self, other)

    def __truediv__(self, other: Operand) -> Pattern:
        return Op("Div", self, other)

    def __rtruediv__(self, other: Operand) -> Pattern:
        return Op("Div", other, self)

    def __pow__(self, other: Operand) -> Pattern:
        return Op("Pow", self, other)

    def __matmul__(self, other: Operand) -> Pattern:
        return Op("MatMul", self, other)

    __radd__, __rmul__ = __add__, __mul__


class Anything(Pattern):
    """Any value that `where` accepts. A name that comes twice stands for one value."""

    def __init__(self, name: str | None = None, where: Callable[[Value], bool] | None = None):
        self.name, self.where = name, where

    def _extend(self, value: Value, reader: Node | None, match: Match) -> Iterator[Match]:
        if not self.where or self.where(value):
            yield match


class Constant(Anything):
    def __init__(self, name: str | None = None) -> None:
        super().__init__(name, lambda value: value.constant is not None)


class Number(Pattern):
    """A constant of one element, which gives its reader's result no further axes."""

    def __init__(self, name: str | None = None, equal_to: float | None = None) -> None:
        self.name, self.equal_to = name, equal_to

    def _extend(self, value: Value, reader: Node | None, match: Match) -> Iterator[Match]:
        array = value.constant
        if not isinstance(array, np.ndarray) or array.size != 1 or array.dtype.kind not in "fiu":
            return
        others = [each for each in (reader.inputs if reader else ()) if each and each is not value]
        if array.ndim > max((each.rank or 0 for each in others), default=0):
            return
        wanted = self.equal_to
        if wanted is None or math.isclose(array.item(), wanted, rel_tol=_CONSTANT_TOLERANCE):
            yield match


class Op(Pattern):
    """The first result of a node with just these inputs, if `where` accepts the node."""

    def __init__(
        self,
        op: str,
        *inputs: Operand,
        name: str | None = None,
        where: Callable[[Node], bool] | None = None,
    ) -> None:
        self.op, self.name, self.where = op, name, where
        self.inputs = [each if isinstance(each, Pattern) else Number(None, each) for each in inputs]

    def ops(self) -> frozenset[str]:
        return frozenset([self.op])

    def _extend(self, value: Value, reader: Node | None, match: Match) -> Iterator[Match]:
        node = value.producer
        if not node or node.op != self.op or value is not node.output:
            return
        given = list(filter(None, node.inputs))
        if len(given) != len(self.inputs) or (self.where and not self.where(node)):
            return
        for values in permutations(given) if node.op in _COMMUTATIVE else [tuple(given)]:
            for found in _extend_all(list(zip(self.inputs, values, strict=True)), node, match):
                yield found if node in found.nodes else Match(found.values, (*found.nodes, node))


class OneOf(Pattern):
    def __init__(self, *choices: Pattern, name: str | None = None) -> None:
        self.choices, self.name = choices, name

    def ops(self) -> frozenset[str]:
        return frozenset().union(*(choice.ops() for choice in self.choices))

    def _extend(self, value: Value, reader: Node | None, match: Match) -> Iterator[Match]:
        for choice in self.choices:
            yield from choice.extend(value, reader, match)


def _extend_all(pairs: list[tuple[Pattern, Value]], reader: Node, match: Match) -> Iterator[Match]:
    if not pairs:
        yield match
        return
    pattern, value = pairs[0]
    for found in pattern.extend(value, reader, match):
        yield from _extend_all(pairs[1:], reader, found)


def product(a: Operand, b: Operand, c: Operand) -> Pattern:
    """`a * b * c`, however it is bracketed."""
    return OneOf(*(Op("Mul", Op("Mul", x, y), z) for x, y, z in ((a, b, c), (a, c, b), (b, c, a))))


def matches(pattern: Pattern, value: Value) -> Iterator[Match]:
    return pattern.extend(value, None, Match({}, ()))


def rewrite(graph: Graph, pattern: Pattern, make: Callable[[Match], Node | None]) -> None:
    """Replace each match with the node that `make` returns. With None, it declines the match."""
    for node in graph.each(*pattern.ops()):
        for match in filter(Match.is_closed, matches(pattern, node.output)):
            if whole := make(match):
                fuse(match.nodes, whole)
                break


def has(**wanted: Any) -> Callable[[Node], bool]:
    """For `where=`: the node has these attributes. A tuple lists choices; None is for absence."""
    return lambda node: all(
        node.attributes.get(name) in (each if isinstance(each, tuple) else (each,))
        for name, each in wanted.items()
    )
