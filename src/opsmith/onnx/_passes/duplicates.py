"""Share nodes that compute the same thing, and small constants that are equal."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

import numpy as np

from opsmith.onnx._ir.graph import Node, Value, replace
from opsmith.onnx._running.registry import is_repeatable

_LARGEST_SHARED = 512  # Bytes. Comparing weights would cost more than it saves.


class Duplicates:
    """What has been seen so far in one graph, whose nodes come in order."""

    def __init__(self) -> None:
        self._constants: dict[Hashable, Value] = {}
        self._nodes: dict[Hashable, Node] = {}

    def share(self, node: Node) -> bool:
        """Return whether the node is gone, because an earlier one does its work."""
        inputs = list(map(self._shared, node.inputs))
        if inputs != node.inputs:
            node.set_inputs(inputs)
        if not is_repeatable(node):
            return False
        attributes = frozenset((name, _key(each)) for name, each in node.attributes.items())
        key = (node.op, node.version, len(node.outputs), attributes, *inputs)
        twin = self._nodes.get(key)
        if twin is None or not twin.is_read():
            self._nodes[key] = node
            return False
        for old, new in zip(node.outputs, twin.outputs, strict=True):
            replace(old, new)
        return True

    def _shared(self, value: Value | None) -> Value | None:
        if value and _is_small(value.constant):
            return self._constants.setdefault(_key(value.constant), value)
        return value


def _is_small(array: Any) -> bool:
    return isinstance(array, np.ndarray) and array.nbytes <= _LARGEST_SHARED


def _key(content: Any) -> Hashable:
    """Unlike `==`, this tells 0.0 from -0.0."""
    if isinstance(content, list):
        return tuple(map(_key, content))
    if isinstance(content, int | float | str):
        return repr(content)
    if _is_small(content):
        elements = tuple(content.flat) if content.dtype == object else content.tobytes()
        return content.dtype, content.shape, elements
    return object()
