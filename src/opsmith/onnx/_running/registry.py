"""What computes each kind of node. The modules of `_nodes` fill it.

A node's function takes its inputs by position, with None for one that was left out, and returns an
array, or a tuple of them. It never writes to an input, though it may return one, or a view of one.
An input may have any strides, and may be a NumPy scalar. A sequence is a list, and an empty
optional is None.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias

from opsmith._core.aliases import Decorated
from opsmith.onnx._ir.graph import Node

Function: TypeAlias = Callable[..., Any]
Builder: TypeAlias = Callable[..., Function]


class _Entry(NamedTuple):
    since: int
    build: Builder


_ENTRIES: dict[str, list[_Entry]] = {}
# The modules that are imported only for a model that has one of their nodes, by the node.
RARE: dict[str, str] = {}
RANDOM: set[str] = set()  # Their results differ from run to run, so no pass folds or shares them.


def builds(*ops: str, since: int = 1, random: bool = False) -> Callable[[Decorated], Decorated]:
    """Register `build(node, **attributes)`, which runs at load and returns the node's function.

    It serves from opset `since` on, until a later one takes over. It raises NotImplementedError
    for a case that it lacks. Its function must not keep the node, nor so the whole graph, alive.
    """

    def register(build: Decorated) -> Decorated:
        for op in ops:
            _ENTRIES.setdefault(op, []).append(_Entry(since, build))
            _ENTRIES[op].sort(key=lambda entry: -entry.since)
        if random:
            RANDOM.update(ops)
        return build

    return register


def computes(*ops: str, since: int = 1, random: bool = False) -> Callable[[Decorated], Decorated]:
    """Register `function(*inputs, **attributes)`, for a node with nothing to work out at load."""

    def register(function: Decorated) -> Decorated:
        @builds(*ops, since=since, random=random)
        def build(node: Node, /, **attributes: Any) -> Function:
            _refuse_unknown(attributes, function)
            return partial(function, **attributes) if attributes else function

        return function

    return register


def is_repeatable(node: Node) -> bool:
    """Whether the node is known to give the same results whenever it has the same inputs."""
    return bool(_entries(node.op)) and node.op not in RANDOM and not node.subgraphs


def function_for(node: Node) -> Function:
    """Raise NotImplementedError if we lack the node, its opset or one of its attributes."""
    for since, build in _entries(node.op):
        if since <= node.version:
            _refuse_unknown(node.attributes, build)
            return build(node, **node.attributes)
    raise NotImplementedError("opsmith has no such node")


def _entries(op: str) -> list[_Entry]:
    if op in RARE:
        import_module(RARE[op])  # Even if it has entries: another thread may be halfway through.
    return _ENTRIES.get(op, [])


def _refuse_unknown(attributes: dict[str, Any], function: Function) -> None:
    """An attribute that a later opset adds must never be ignored."""
    code, takes_any_keyword = getattr(function, "__code__", None), 0x08
    if code and code.co_flags & takes_any_keyword:
        return
    known = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount] if code else ()
    if unknown := attributes.keys() - known:
        raise NotImplementedError(f"opsmith lacks its attribute {min(unknown)!r}")
