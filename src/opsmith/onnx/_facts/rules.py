"""The registry of rules, and what they use to read a node's inputs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any, TypeAlias

from opsmith._core.aliases import Decorated
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._ir.sizes import Symbol, UnknownError, broadcast_size, not_negative

Shape: TypeAlias = tuple[Any, ...]  # Of ints and symbols. In a rule's result, None is any size.
Rule: TypeAlias = Callable[[Node], Any]

# A rule may trip over a malformed node. The node's own function reports that, if it ever runs.
NO_ANSWER = (UnknownError, ArithmeticError, LookupError, TypeError, ValueError, NotImplementedError)
MOST_ELEMENTS = 64  # Of a tensor whose content is followed.
_FIRST_OPSET = 7
_DEEPEST_SIZE = 32  # A deeper formula is forgotten, which leaves room to compute with the rest.

_SHAPE_RULES: dict[str, Rule] = {}
_DTYPE_RULES: dict[str, Rule] = {}


def _registrar(rules: dict[str, Rule], ops: Sequence[str]) -> Callable[[Decorated], Decorated]:
    def register(rule: Decorated) -> Decorated:
        rules.update(dict.fromkeys(ops, rule))
        return rule

    return register


def shape_rule(*ops: str) -> Callable[[Decorated], Decorated]:
    """Register `rule(node)`, which returns the first output's shape, or a list for several."""
    return _registrar(_SHAPE_RULES, ops)


def dtype_rule(*ops: str) -> Callable[[Decorated], Decorated]:
    """Register `rule(node)`, which returns the first output's dtype, or a list for several."""
    return _registrar(_DTYPE_RULES, ops)


def infer(node: Node) -> None:
    """Set the dtypes and shapes of a node's outputs from its inputs', where it has rules."""
    if node.version < _FIRST_OPSET and "." not in node.op:
        return
    if rule := _DTYPE_RULES.get(node.op):
        for output, dtype in zip(node.outputs, _answers(rule, node), strict=False):
            output.dtype = dtype
    if rule := _SHAPE_RULES.get(node.op):
        for output, shape in zip(node.outputs, _answers(rule, node), strict=False):
            output.shape = None if shape is None else tuple(map(_settled, shape))


def _answers(rule: Rule, node: Node) -> list[Any]:
    try:
        answer = rule(node)
    except NO_ANSWER:
        answer = None
    return (answer if type(answer) is list else [answer]) + [None] * len(node.outputs)


def _settled(size: Any) -> Any:
    if type(size) is int and size >= 0:
        return size
    if isinstance(size, Symbol) and size.depth <= _DEEPEST_SIZE:
        return not_negative(size)
    return Symbol()


def shape_of(node: Node, position: int = 0) -> Shape:
    value = node.input(position)
    if value is None or value.shape is None:
        raise UnknownError
    return value.shape


def entries(node: Node, position: int, attribute: str = "") -> Any:
    """Return the integers in an input or an attribute, or None if the node has neither.

    An entry is an int, a symbol, or None where nothing is known of it.
    """
    value = node.input(position)
    if value is None:
        return node.attributes.get(attribute)
    shape = shape_of(node, position)
    length = shape[0] if shape else 1
    if len(shape) > 1 or not isinstance(length, int) or length > MOST_ELEMENTS:
        raise UnknownError
    if value.constant is not None and value.constant.dtype.kind in "iu":
        return value.constant.ravel().tolist()
    return [None] * length if value.content is None else value.content.ravel().tolist()


def axes_of(named: Sequence[Any], rank: int) -> list[int]:
    """Return the axes, counted from the front."""
    if not all(isinstance(axis, int) and -rank <= axis < rank for axis in named):
        raise UnknownError
    axes = [axis % rank for axis in named]
    if len(set(axes)) < len(axes):
        raise UnknownError
    return axes


def axis_of(node: Node, rank: int, default: int = 0) -> int:
    return axes_of([node.attributes.get("axis", default)], rank)[0]


def broadcast(*shapes: Shape) -> Shape:
    if all(not shape or shape == shapes[0] for shape in shapes[1:]):
        return shapes[0]
    columns = zip_longest(*map(reversed, shapes), fillvalue=1)
    return tuple(map(broadcast_size, columns))[::-1]


def with_size(shape: Shape, axis: int, size: Any) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])
