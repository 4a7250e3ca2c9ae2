"""Functions of one element at a time."""

import numpy as np

from ..arguments import Draw, Operand
from ..domains import (
    DIVISORS,
    FEW,
    FRACTIONS,
    MASK,
    NONZERO,
    POSITIVE,
    SPARSE,
    SPECIAL,
    UNIT,
    X,
    Y,
    Z,
    as_complex,
    integers,
    normal,
    sprinkled,
    uniform,
)
from ..dtypes import BITS, FLOATS, INEXACT, INTEGERS, NUMBERS, ORDERED, REALS, WIDE_INEXACT
from ..entry import Operator, each
from ..families import BROADCAST
from ..judges.values import elementwise, exact, within
from ..problem import Judge


def _unary(
    names: str, x: Operand, dtypes: tuple[str, ...] = REALS, judge: Judge = elementwise
) -> list[Operator]:
    return each(names, x, dtypes=dtypes, judge=judge, grad=True)


def _binary(
    names: str,
    x: Operand,
    y: Operand,
    dtypes: tuple[str, ...] = FLOATS,
    judge: Judge = elementwise,
    grad: bool = True,
) -> list[Operator]:
    return each(names, x, y.second, dtypes=dtypes, judge=judge, family=BROADCAST, grad=grad)


def _bases(draw: Draw) -> object:
    return (integers(1, 5) if draw.dtype.kind in "iu" else uniform(0.25, 4)).draw(draw)


def _exponents(draw: Draw) -> object:
    return (integers(0, 4) if draw.dtype.kind in "iu" else uniform(-3, 3)).draw(draw)


_BASES, _EXPONENTS = Operand(_bases), Operand(_exponents)
_TO_ROUND = sprinkled(FRACTIONS, 2.5, -0.5, 1.5, -3.5, 4.0)
_SOME_REAL = as_complex(Operand(lambda draw: X.draw(draw).real + 1j * FEW.draw(draw)))
_ALL_REAL = as_complex(Operand(lambda draw: X.draw(draw).real))
_WITH_NAN = sprinkled(X, np.nan)
_relative = within(0)
_cancelling = within(1)

OPERATORS = [
    *_unary("abs absolute negative positive square", X, NUMBERS, _relative),
    *_unary("fabs", X, judge=exact),
    *_unary("sign", sprinkled(X, 0), judge=exact),
    *_unary("ceil floor trunc fix rint round around", _TO_ROUND, judge=exact),
    *_unary("reciprocal", NONZERO, judge=_relative),
    *_unary("sqrt", POSITIVE, judge=_relative),
    *_unary("cbrt deg2rad radians rad2deg degrees", normal(30), judge=_relative),
    *_unary("exp exp2 cosh", uniform(-5, 5), judge=_relative),
    *_unary("expm1 sinh tanh", uniform(-5, 5)),
    *_unary("log log2 log10", POSITIVE),
    *_unary("log1p", uniform(-0.9, 9)),
    *_unary("sin cos", uniform(-7, 7)),
    *_unary("tan", uniform(-1.5, 1.5)),
    *_unary("arcsin asin arccos acos arctanh atanh", UNIT),
    *_unary("arctan atan arcsinh asinh", normal(3)),
    *_unary("arccosh acosh", uniform(1.05, 20)),
    *_unary("sinc", NONZERO, FLOATS, judge=_cancelling),
    *_unary("i0", uniform(-5, 5), FLOATS, judge=_relative),
    *_binary("add subtract", X, Y, NUMBERS),
    *_binary("multiply", X, NONZERO, NUMBERS),
    *_binary("divide true_divide", X, NONZERO, NUMBERS, _relative),
    *_binary("mod remainder fmod", FRACTIONS, DIVISORS, REALS),
    *_binary("floor_divide divmod", FRACTIONS, DIVISORS, REALS, grad=False),
    *_binary("power pow", _BASES, _EXPONENTS, REALS, _relative),
    *_binary("float_power", _BASES, _EXPONENTS, judge=_relative, grad=False),
    *_binary("arctan2 atan2 hypot", NONZERO, NONZERO),
    *_binary("logaddexp logaddexp2", X, Y, judge=_cancelling),
    *_binary("maximum minimum", X, Y, REALS, exact),
    *_binary("fmax fmin", _WITH_NAN, _WITH_NAN, REALS, exact),
    *_binary("copysign", X, Y.constant, judge=exact),
    *_binary("heaviside", SPARSE, Y, judge=exact, grad=False),
    *_binary("nextafter", NONZERO, Y, judge=exact, grad=False),
    *_binary("ldexp", NONZERO, integers(-6, 7).typed("int32"), judge=_relative, grad=False),
    *each("frexp modf", normal(30), dtypes=FLOATS),
    *each("spacing", uniform(0.25, 100), dtypes=FLOATS),
    *each("clip", X, 0, 1, dtypes=REALS, grad=True),
    *each("nan_to_num", SPECIAL, dtypes=FLOATS),
    *each("where", MASK, X, X, grad=True),
    # Comparison and logic
    *_binary("equal not_equal less less_equal", FEW, FEW, ORDERED, exact, False),
    *_binary("greater greater_equal isclose", FEW, FEW, ORDERED, exact, False),
    *_binary("logical_and logical_or logical_xor", SPARSE, SPARSE, ORDERED, exact, False),
    *each("logical_not", SPARSE, dtypes=ORDERED),
    *each("isfinite isinf isnan isneginf isposinf", SPECIAL, dtypes=FLOATS),
    *each("signbit", X, dtypes=FLOATS),
    # Integers
    *_binary("bitwise_and bitwise_or bitwise_xor", X, Y, BITS, exact, False),
    *_binary("left_shift bitwise_left_shift", integers(0, 16), FEW, INTEGERS, exact, False),
    *_binary("right_shift bitwise_right_shift", X, FEW, INTEGERS, exact, False),
    *_binary("gcd lcm", NONZERO, NONZERO, INTEGERS, exact, False),
    *each("invert bitwise_not bitwise_invert", X, dtypes=BITS),
    *each("bitwise_count", X, dtypes=INTEGERS),
    # Complex numbers
    *each("real imag conj conjugate", Z, dtypes=WIDE_INEXACT),
    *each("angle", Z, dtypes=WIDE_INEXACT, judge=elementwise),
    *each("iscomplex isreal", _SOME_REAL, dtypes=WIDE_INEXACT),
    *each("real_if_close", _ALL_REAL, dtypes=WIDE_INEXACT),
    *each("asarray_chkfinite", X, dtypes=INEXACT),
]
