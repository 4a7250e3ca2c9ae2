"""Arithmetic, comparisons and mathematical functions. On float32, most run in chains instead."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._running.registry import Function, builds, computes

_FLOAT32_MAX = float(np.finfo(np.float32).max)

# These mean just what NumPy's functions do, on every dtype that they allow.
_AS_IN_NUMPY: dict[str, Function] = {
    "Abs": np.absolute,
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Add": np.add,
    "And": np.logical_and,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "BitwiseAnd": np.bitwise_and,
    "BitwiseNot": np.invert,
    "BitwiseOr": np.bitwise_or,
    "BitwiseXor": np.bitwise_xor,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Equal": np.equal,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Floor": np.floor,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "IsNaN": np.isnan,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Log": np.log,
    "Log1p": np.log1p,
    "Mul": np.multiply,
    "Neg": np.negative,
    "Not": np.logical_not,
    "Or": np.logical_or,
    "Reciprocal": np.reciprocal,
    "Round": np.rint,
    "Sign": np.sign,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Sqrt": np.sqrt,
    "Sub": np.subtract,
    "Tan": np.tan,
    "Where": np.where,
    "Xor": np.logical_xor,
}


def _of_any_number(function: Callable[[Array, Array], Array]) -> Function:
    return lambda *operands: reduce(function, operands)


# Before opset 7, an attribute said how operands broadcast. It is refused, as any unknown one is.
for _op, _function in _AS_IN_NUMPY.items():
    computes(_op)(_function)
computes("Max")(_of_any_number(np.maximum))
computes("Min")(_of_any_number(np.minimum))
computes("Sum")(_of_any_number(np.add))


@computes("Mean")
def mean(*operands: Array) -> Any:
    total = reduce(np.add, operands)
    return total / total.dtype.type(len(operands))


@computes("Div")
def divide(a: Array, b: Array) -> Any:
    """Integer quotients are rounded towards zero."""
    if a.dtype.kind not in "iu":
        return np.divide(a, b)
    _refuse_zero(b)
    return (a - np.fmod(a, b)) // b


@computes("Mod")
def modulo(a: Array, b: Array, *, fmod: int = 0) -> Any:
    if a.dtype.kind in "iu":
        _refuse_zero(b)
    return np.fmod(a, b) if fmod else np.mod(a, b)


def _refuse_zero(divisor: Array) -> None:
    if np.count_nonzero(divisor) < divisor.size:
        raise ValueError("integer division by zero")


@computes("Pow")
def power(base: Array, exponent: Array) -> Any:
    """The result has the base's dtype, whatever the exponent's."""
    if base.dtype.kind in "iu" and exponent.dtype.kind in "iu":
        return _integer_power(base, exponent.astype(np.int64))
    if base.dtype == exponent.dtype:
        return np.power(base, exponent)
    return np.power(base.astype(np.float64), exponent.astype(np.float64)).astype(base.dtype)


def _integer_power(base: Array, exponent: Array) -> Any:
    """A negative power is a fraction, which rounds to zero unless the base is 1 or -1."""
    is_inverse = exponent < 0
    _refuse_zero(np.where(is_inverse, base, 1))
    whole = np.power(base, np.where(is_inverse, exponent & 1, exponent))
    return np.where(is_inverse & (np.abs(base) != 1), 0, whole).astype(base.dtype)


@builds("BitShift")
def bit_shift(node: Node, *, direction: str) -> Function:
    if direction not in ("LEFT", "RIGHT"):
        raise ValueError(f"direction must be 'LEFT' or 'RIGHT', not {direction!r}")
    return np.left_shift if direction == "LEFT" else np.right_shift


@computes("IsInf")
def is_infinite(x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    found = np.isinf(x)
    if not detect_negative:
        found &= ~np.signbit(x)
    if not detect_positive:
        found &= np.signbit(x)
    return found


@computes("Clip", since=11)
def clip(x: Array, low: Array | None = None, high: Array | None = None) -> Any:
    """A bound that is left out is the dtype's last finite number."""
    if x.dtype.kind == "f" and (low is None or high is None):
        largest = np.finfo(x.dtype).max
        low, high = -largest if low is None else low, largest if high is None else high
    if low is not None:
        x = np.maximum(x, _single(low, "min"))
    return x if high is None else np.minimum(x, _single(high, "max"))


@computes("Clip", since=6)
def clip_by_attributes(x: Array, *, min: float = -_FLOAT32_MAX, max: float = _FLOAT32_MAX) -> Any:
    return clip(x, x.dtype.type(min), x.dtype.type(max))


def _single(bound: Array, name: str) -> Array:
    if bound.size != 1:
        raise ValueError(f"{name} must be one number, but has shape {bound.shape}")
    return bound.reshape(())
