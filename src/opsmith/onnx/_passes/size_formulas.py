"""Replace arithmetic on shapes by `opsmith.Sizes`, which measures as early a value as it can.

An inner value that only a Shape node also read is then free to be fused away.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, TypeAlias

from opsmith.onnx._ir.graph import Graph, Node, Value, constant, replace
from opsmith.onnx._ir.sizes import Symbol

Place: TypeAlias = tuple[Value, int]  # A value, and one of its axes.


def is_settled(value: Value) -> bool:
    """Whether each of its elements is a number or a formula."""
    return value.content is not None and all(each is not None for each in value.content.flat)


def make_constant(value: Value) -> bool:
    """Return whether the value is gone, because each of its elements is a known number."""
    if value.content is None or not all(isinstance(each, int) for each in value.content.flat):
        return False
    replace(value, constant(value.content.astype(value.dtype)))
    return True


class SizeFormulas:
    """Where each size can be measured in one graph, whose nodes come in order."""

    def __init__(self, graph: Graph) -> None:
        self._places: dict[Symbol, list[Place]] = {}
        self._made: dict[Hashable, Value] = {}
        self.note(graph.inputs)

    def note(self, values: list[Value]) -> None:
        for value in values:
            for axis, size in enumerate(value.shape or ()):
                if isinstance(size, Symbol):
                    self._places.setdefault(size, []).append((value, axis))

    def feed(self, node: Node) -> None:
        """Let the node read formulas instead of the nodes that spell them out."""
        for position in range(len(node.inputs)):
            value = node.inputs[position]
            producer = value and value.producer
            if not value or not producer or producer.op == "opsmith.Sizes":
                continue
            if is_settled(value) and (formula := self._formula(value, producer)):
                node.set_input(position, formula)

    def _formula(self, value: Value, producer: Node) -> Value | None:
        key = (value.dtype, value.shape, *value.content.flat)
        if key in self._made and self._made[key].readers:
            return self._made[key]
        places: dict[Symbol, Place] = {}
        seen: dict[Symbol, dict[Symbol, Place] | None] = {}
        for element in value.content.flat:
            needed = self._needs(element, seen)
            if needed is None:
                return None
            places |= needed
        sources = list(dict.fromkeys(source for source, _ in places.values()))
        axes = {size: (sources.index(source), axis) for size, (source, axis) in places.items()}
        node = Node("opsmith.Sizes", sources, formulas=value.content, axes=axes, dtype=value.dtype)
        node.origins = producer.origins
        made = self._made[key] = node.output
        made.dtype, made.shape, made.content = value.dtype, value.shape, value.content
        return made

    def _needs(
        self, size: Any, seen: dict[Symbol, dict[Symbol, Place] | None]
    ) -> dict[Symbol, Place] | None:
        """Return what to measure in order to know this size, or None if nothing will do."""
        if not isinstance(size, Symbol):
            return {}
        if size not in seen:
            place = next(filter(_is_computed, self._places.get(size, ())), None)
            seen[size] = place and {size: place}
            if size.operands and (place is None or place[0].producer):
                parts: list[Any] = [self._needs(operand, seen) for operand in size.operands]
                if None not in parts:
                    seen[size] = {each: at for part in parts for each, at in part.items()}
        return seen[size]


def _is_computed(place: Place) -> bool:
    producer = place[0].producer
    return producer is None or producer.is_read()
