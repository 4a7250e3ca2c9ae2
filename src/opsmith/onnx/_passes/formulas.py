"""Elementwise nodes as formulas over a chain's few operations, for the passes that look inside."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, TypeAlias

import numpy as np

from opsmith.onnx._ir.graph import Node, Value
from opsmith.onnx._nodes.activations import (
    GELU_KINDS,
    KINDS,
    QUICK_GELU_ALPHA,
    SELU_ALPHA,
    SELU_GAMMA,
)
from opsmith.onnx._nodes.chains import MAX_OPERANDS

_FLOAT32, _FLOAT32_MAX = 1, float(np.finfo(np.float32).max)  # The first is TensorProto's number.

Leaf: TypeAlias = "Value | float"
Part: TypeAlias = "Term | Leaf"


class Term:
    """One of a chain's `OPERATIONS`, applied to terms, values of the graph and numbers."""

    __slots__ = ("arguments", "operation")

    def __init__(self, operation: str, *arguments: Part) -> None:
        self.operation, self.arguments = operation, arguments


_add, _multiply, _divide = partial(Term, "add"), partial(Term, "multiply"), partial(Term, "divide")


def _same(x: Part) -> Term:
    return x if isinstance(x, Term) else _multiply(x, 1.0)


def _folded(operation: str, *parts: Part) -> Term:
    return _same(reduce(partial(Term, operation), parts))


def _power(base: Leaf, exponent: Leaf) -> Term | None:
    square = _multiply(base, base)
    by_exponent: dict[Leaf, Term] = {
        -1.0: _divide(1.0, base),
        0.5: Term("sqrt", base),
        1.0: _same(base),
        2.0: square,
        3.0: _multiply(square, base),
        4.0: _multiply(square, square),
    }
    return by_exponent.get(exponent)


def _clip(x: Leaf, low: Leaf | None = None, high: Leaf | None = None) -> Term | None:
    low, high = -_FLOAT32_MAX if low is None else low, _FLOAT32_MAX if high is None else high
    if isinstance(low, float) and isinstance(high, float) and low <= high:
        return Term("clip", x, low, high)
    if any(isinstance(bound, Value) and bound.shape != () for bound in (low, high)):
        return None
    return Term("minimum", Term("maximum", x, low), high)


def _elu(x: Leaf, *, alpha: float = 1.0) -> Term:
    return _add(_multiply(Term("expm1_of_negative", x), alpha), Term("relu", x))


def _celu(x: Leaf, *, alpha: float = 1.0) -> Term | None:
    below = _multiply(Term("expm1_of_negative", _divide(x, alpha)), alpha)
    return _add(below, Term("relu", x)) if alpha > 0 else None


def _swish(x: Leaf, *, alpha: float = 1.0) -> Term:
    return Term("silu", x) if alpha == 1 else _multiply(x, Term("sigmoid", _multiply(x, alpha)))


def _gelu(x: Part, *, approximate: str = "none") -> Term | None:
    return Term(GELU_KINDS[approximate], x) if approximate in GELU_KINDS else None


def _gated(curve: Callable[..., Term | None], a: Leaf, b: Leaf, **attributes: Any) -> Term | None:
    """A chain would broadcast shapes that the node must refuse."""
    if not (isinstance(a, Value) and isinstance(b, Value) and a.shape and a.shape == b.shape):
        return None
    gate = curve(a, **attributes)
    return gate and _multiply(gate, b)


def _rounded(x: Leaf, *, scale: float, low: float, high: float, step: float) -> Term:
    return Term("requantise", Term("clip", x, low * scale, high * scale), scale, step)


def _plain(operation: str, count: int) -> Callable[..., Term | None]:
    return lambda *parts: Term(operation, *parts) if len(parts) == count else None


# The nodes whose results are bools, from floats and from bools.
COMPARISONS: dict[str, Callable[..., Term | None]] = {
    "Equal": _plain("equal", 2),
    "Greater": lambda a, b: Term("less", b, a),
    "GreaterOrEqual": lambda a, b: Term("less_or_equal", b, a),
    "IsNaN": lambda x: Term("equal", Term("equal", x, x), 0.0),
    "Less": _plain("less", 2),
    "LessOrEqual": _plain("less_or_equal", 2),
}
LOGIC: dict[str, Callable[..., Term | None]] = {
    "And": _plain("multiply", 2),
    "Not": lambda x: Term("equal", x, 0.0),
    "Or": _plain("maximum", 2),
    "Xor": lambda a, b: Term("absolute", Term("subtract", a, b)),
}
FORMULAS: dict[str, Callable[..., Term | None]] = {
    **COMPARISONS,
    **LOGIC,
    **{op: _plain(kind, 1) for op, kind in KINDS.items()},
    "Abs": _plain("absolute", 1),
    "Add": _plain("add", 2),
    "Cast": lambda x, *, to, saturate=1, round_mode="up": _same(x) if to == _FLOAT32 else None,
    "Celu": _celu,
    "Clip": _clip,
    "Div": _plain("divide", 2),
    "Elu": _elu,
    "Erf": _plain("erf", 1),
    "Exp": _plain("exp", 1),
    "GeGLU": partial(_gated, _gelu),
    "Gelu": _gelu,
    "HardSigmoid": lambda x, *, alpha=0.2, beta=0.5: Term(
        "clip", _add(_multiply(x, alpha), beta), 0.0, 1.0
    ),
    "LeakyRelu": lambda x, *, alpha=0.01: Term("leaky", x, alpha),
    "Log": _plain("log", 1),
    "Max": partial(_folded, "maximum"),
    "Mean": lambda *parts: _divide(_folded("add", *parts), float(len(parts))),
    "Min": partial(_folded, "minimum"),
    "Mul": _plain("multiply", 2),
    "Neg": lambda x: _multiply(x, -1.0),
    "PRelu": _plain("leaky", 2),
    "Pow": _power,
    "Reciprocal": lambda x: _divide(1.0, x),
    "Selu": lambda x, *, alpha=SELU_ALPHA, gamma=SELU_GAMMA: _multiply(_elu(x, alpha=alpha), gamma),
    "Sqrt": _plain("sqrt", 1),
    "Sub": _plain("subtract", 2),
    "Sum": partial(_folded, "add"),
    "SwiGLU": partial(_gated, _swish),
    "Swish": _swish,
    "ThresholdedRelu": lambda x, *, alpha=1.0: Term("where", Term("less", alpha, x), x, 0.0),
    "Where": _plain("where", 3),
    "com.microsoft.BiasGelu": lambda x, bias: Term("gelu", _add(x, bias)),
    "com.microsoft.FastGelu": lambda x, bias=None: Term(
        "gelu_tanh", x if bias is None else _add(x, bias)
    ),
    "com.microsoft.QuickGelu": lambda x, *, alpha=QUICK_GELU_ALPHA: _swish(x, alpha=alpha),
    "opsmith.Activation": lambda x, *, kind: Term(kind, x),
    "opsmith.Rounded": _rounded,
}


def formula_of(node: Node) -> Term | None:
    """Return what the node computes on floats, or None if a chain cannot express it."""
    if node.op not in FORMULAS or len(node.outputs) != 1 or not node.input(0):
        return None
    is_too_old = node.version < 7 and "." not in node.op
    if is_too_old or len(node.inputs) > MAX_OPERANDS:
        return None
    if None in node.inputs and node.op not in ("Clip", "com.microsoft.FastGelu"):
        return None
    leaves = [value and _leaf(value, node) for value in node.inputs]
    attributes = dict(node.attributes)
    if node.op == "Clip":
        leaves += [attributes.pop(name, None) for name in ("min", "max") if node.version < 11]
    try:
        return FORMULAS[node.op](*leaves, **attributes)
    except TypeError:  # Its inputs or attributes are not the known ones, as building it will say.
        return None


def _leaf(value: Value, reader: Node) -> Leaf:
    """A constant of one element is a number, unless it would give the result further axes."""
    array = value.constant
    if not isinstance(array, np.ndarray) or array.size != 1:
        return value
    is_exponent = reader.op == "Pow" and value is reader.input(1)
    if array.dtype.kind not in ("fiu" if is_exponent else "f"):
        return value
    ranks = [each.rank or 0 for each in reader.inputs if each and each.constant is None]
    return float(array.item()) if array.ndim <= max(ranks, default=0) else value


def parts_of(part: Part) -> list[Part]:
    """Return the formula's terms and leaves, each after its arguments."""
    if not isinstance(part, Term):
        return [part]
    return list(dict.fromkeys([*(each for a in part.arguments for each in parts_of(a)), part]))
