"""What a name stands for, within the subgraphs and function calls that enclose it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from opsmith.onnx._ir.graph import Node, Value, constant
from opsmith.onnx._loading.protos import Proto


class Frame:
    """A graph that is being read. The functions that it calls add their nodes to it too."""

    def __init__(self, outer: Frame | None = None) -> None:
        self.outer = outer
        self.depth: int = outer.depth + 1 if outer else 0
        self.nodes: list[Node] = []
        self.captured: dict[Value, Value] = {}  # From the outer graph's values to its own inputs.

    def bring(self, value: Value, home: Frame) -> Value:
        """Return this graph's stand-in for a value of `home`, which encloses it."""
        if home is self or not self.outer:
            return value
        if value.constant is not None:
            return constant(value.constant, value.name)
        outer = self.outer.bring(value, home)
        if outer not in self.captured:
            self.captured[outer] = Value(value.name)
        return self.captured[outer]


class Call(NamedTuple):
    """What a function's body, or the model's own graph, is read with."""

    opsets: Mapping[str, int]
    # Each comes with the scope in which it was written, where a subgraph finds its outer names.
    attributes: Mapping[str, tuple[Proto, Scope | None]] = {}
    prefix: str = ""  # Of its nodes' names.


class Scope:
    """The names of one graph, or of one call of a function. They hide those of `outer`."""

    def __init__(self, frame: Frame, call: Call, outer: Scope | None = None) -> None:
        self.frame, self.call, self._outer = frame, call, outer
        # None is an input that the call of a function leaves out.
        self._own: dict[str, Value | None] = {}
        self._brought: dict[str, Value | None] = {}

    def __contains__(self, name: object) -> bool:
        return name in self._own or (self._outer is not None and name in self._outer)

    def define(self, name: str, value: Value | None) -> None:
        if name in self._own:
            raise ValueError(f"the name {name!r} is defined twice")
        if name:
            self._own[name] = value

    def find(self, name: str) -> Value | None:
        if name in self._own or not name:
            return self._own.get(name)
        if name not in self._brought:
            home = self._outer
            while home and name not in home._own:
                home = home._outer
            if not home:
                raise ValueError(f"the name {name!r} is read, but nothing defines it")
            value = home._own[name]
            self._brought[name] = value and self.frame.bring(value, home.frame)
        return self._brought[name]
