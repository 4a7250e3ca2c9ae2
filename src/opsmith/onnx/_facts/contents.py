"""The elements of small integer tensors that are computed from shapes.

They are held in arrays of objects: ints, symbols, and None for an element that is unknown.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from math import prod
from typing import Any

import numpy as np

from opsmith.onnx._facts import families
from opsmith.onnx._facts.rules import MOST_ELEMENTS, NO_ANSWER, shape_of
from opsmith.onnx._facts.tensors import measured
from opsmith.onnx._ir.graph import Node, Value
from opsmith.onnx._ir.sizes import UnknownError, floor_quotient, is_at_least
from opsmith.onnx._running.registry import function_for

# Each dtype's range. A size is taken to fit in 32 bits where a model casts it to them.
_RANGES = {
    np.dtype(np.int64): range(-(2**63), 2**63),
    np.dtype(np.int32): range(-(2**31), 2**31),
    np.dtype(bool): range(2),
}


def _is_less(a: Any, b: Any) -> int | None:
    if is_at_least(b - a, 1):
        return 1
    return 0 if is_at_least(a - b, 0) else None


def _is_equal(a: Any, b: Any) -> int | None:
    if a == b:
        return 1
    return 0 if _is_less(a, b) or _is_less(b, a) else None


def _negation(truth: int | None) -> int | None:
    return None if truth is None else 1 - truth


def _choice(truth: int | None, if_true: Any, if_false: Any) -> Any:
    if truth is None:
        return if_true if if_true == if_false else None
    return if_true if truth else if_false


def _quotient(a: Any, b: Any) -> Any:
    """Rounding down is ONNX's rounding towards zero, so long as nothing is negative."""
    return floor_quotient(a, b) if is_at_least(a, 0) and is_at_least(b, 1) else None


_ELEMENTWISE: dict[str, Callable[..., Any]] = {
    "Add": lambda a, b: a + b,
    "Sub": lambda a, b: a - b,
    "Mul": lambda a, b: a * b,
    "Neg": lambda a: -a,
    "Div": _quotient,
    "Mod": lambda a, b: a - b * _quotient(a, b),
    "Max": lambda a, b: _choice(_is_less(a, b), b, a),
    "Min": lambda a, b: _choice(_is_less(b, a), b, a),
    "Equal": _is_equal,
    "Less": _is_less,
    "Greater": lambda a, b: _is_less(b, a),
    "LessOrEqual": lambda a, b: _negation(_is_less(b, a)),
    "GreaterOrEqual": lambda a, b: _negation(_is_less(a, b)),
    "Not": _negation,
    "And": lambda a, b: a & b,
    "Or": lambda a, b: a | b,
    "Where": _choice,
}


def infer_content(node: Node) -> None:
    """Set the content of the node's result, whose dtype and shape have been inferred."""
    if len(node.outputs) != 1:
        return
    output = node.output
    output.content = None
    if not _is_small(output):
        return
    if node.op in ("Shape", "Size") or any(v and v.content is not None for v in node.inputs):
        with suppress(*NO_ANSWER):
            content, allowed = np.asarray(_content(node), object), _RANGES[output.dtype]
            fits = all(each in allowed for each in content.flat if isinstance(each, int))
            if fits and content.shape == output.shape:
                output.content = content


def _is_small(value: Value) -> bool:
    shape: Any = value.shape
    if shape is None or value.dtype not in _RANGES:
        return False
    return all(isinstance(size, int) for size in shape) and prod(shape) <= MOST_ELEMENTS


def _content(node: Node) -> Any:
    if node.op == "Shape":
        return measured(node)
    if node.op == "Size":
        return prod(shape_of(node))
    if node.op == "Concat":
        return np.concatenate(list(map(_elements, node.inputs)), node.attributes["axis"])
    first = _elements(node.inputs[0])
    if node.op in families.MOVES:
        if any(value and value.constant is None for value in node.inputs[1:]):
            raise UnknownError
        return function_for(node)(first, *[value and value.constant for value in node.inputs[1:]])
    if node.op == "Cast" and node.output.dtype == bool:
        return _each(lambda element: _negation(_is_equal(element, 0)), first)
    if node.op == "Cast":
        return first
    if node.op == "ReduceProd" and all(size == 1 for size in node.output.shape or ()):
        return np.full(node.output.shape, prod(first.flat), object)
    return _each(_ELEMENTWISE[node.op], *map(_elements, node.inputs))


def _elements(value: Value | None) -> Any:
    if value is None or not _is_small(value):
        raise UnknownError
    if value.constant is not None:
        return value.constant.astype(np.int64).astype(object)
    return np.full(value.shape, None) if value.content is None else value.content


def _each(function: Callable[..., Any], *operands: Any) -> Any:
    def guarded(*elements: Any) -> Any:
        if None in elements and function is not _choice:
            return None
        try:
            return function(*elements)
        except (UnknownError, TypeError):
            return None

    return np.frompyfunc(guarded, len(operands), 1)(*operands)
