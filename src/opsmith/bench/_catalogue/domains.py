"""Operands whose values lie in an operator's domain, in whichever dtype the case has."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from .._cases import Case
from .._worker.wire import Array
from .arguments import Draw, Operand


def gaussian(draw: Draw) -> Array:
    values = draw.rng.standard_normal(draw.shape)
    return values + 1j * draw.rng.standard_normal(draw.shape) if draw.dtype.kind == "c" else values


def _is_whole(draw: Draw) -> bool:
    return draw.dtype.kind in "iu"


def _signs(draw: Draw) -> Array:
    if draw.dtype.kind in "ub":
        return np.ones(draw.shape, np.int8)
    return draw.rng.integers(2, size=draw.shape, dtype=np.int8) * 2 - 1


def _values(draw: Draw) -> Array:
    if draw.dtype.kind == "b":
        return draw.rng.random(draw.shape) < 0.5
    if _is_whole(draw):  # Two of them add up within int8.
        return draw.rng.integers(-60 if draw.dtype.kind == "i" else 0, 61, draw.shape)
    return gaussian(draw)


def normal(deviation: float) -> Operand:
    return Operand(lambda draw: _values(draw) if _is_whole(draw) else deviation * gaussian(draw))


def uniform(low: float, high: float) -> Operand:
    def draw_values(draw: Draw) -> Array:
        if not _is_whole(draw):
            return draw.rng.uniform(low, high, draw.shape)
        least = max(math.ceil(low), np.iinfo(draw.dtype).min)
        return draw.rng.integers(least, math.floor(high), draw.shape, endpoint=True)

    return Operand(draw_values)


def _positive(draw: Draw) -> Array:
    values = np.exp(draw.rng.uniform(-4, 4, draw.shape))
    return np.ceil(values) if _is_whole(draw) else values


def integers(low: int, high: int) -> Operand:
    """Whole numbers from `low` up to `high`, which is left out."""
    return Operand(lambda draw: draw.rng.integers(low, high, draw.shape))


def indices(length: Callable[[Case], int]) -> Operand:
    return Operand(lambda draw: draw.rng.integers(length(draw.case), size=draw.shape)).typed(
        "int64"
    )


def sprinkled(operand: Operand, *specials: float, share: float = 0.25) -> Operand:
    """Put special values among an operand's. Backward mode has none, as no gradient is there."""

    def draw_values(draw: Draw) -> Any:
        values = np.array(operand.draw(draw), order="C")
        held = [value for value in specials if draw.dtype.kind in "fc" or value == 0]
        if held and draw.case.mode == "forward":
            places = draw.rng.choice(draw.size, math.ceil(share * draw.size), replace=False)
            values.reshape(-1)[places] = np.resize(held, len(places))
        return values

    return replace(operand, draw=draw_values)


def gappy(operand: Operand) -> Operand:
    """Put NaN among an operand's values, but never twice running, so no slice is all NaN."""

    def draw_values(draw: Draw) -> Any:
        is_odd = sum(np.indices(draw.shape, sparse=True)) % 2 == 1
        is_gap = is_odd & (draw.rng.random(draw.shape) < 0.25)
        if draw.size > 1:
            is_gap.flat[1] = True
        return np.where(is_gap, np.nan, operand.draw(draw))

    return replace(operand, draw=draw_values)


def _nonzero(draw: Draw) -> Array:
    if _is_whole(draw):
        return draw.rng.integers(1, 10, draw.shape) * _signs(draw)
    return draw.rng.uniform(0.25, 4, draw.shape) * _signs(draw)


def _divisors(draw: Draw) -> Array:
    if _is_whole(draw):
        return _nonzero(draw)
    return draw.rng.integers(1, 17, draw.shape) * _signs(draw) / 4


def _fractions(draw: Draw) -> Array:
    if _is_whole(draw):
        return _values(draw)
    return (2 * draw.rng.integers(-160, 160, draw.shape) + 1) / 16


def _factors(draw: Draw) -> Array:
    if _is_whole(draw):
        return np.where(draw.rng.random(draw.shape) < 2 / (draw.size + 2), 2, 1) * _signs(draw)
    return np.exp(gaussian(draw) / math.sqrt(draw.size)) * _signs(draw)


def _repeating(draw: Draw) -> Array:
    count = max(2, draw.size // 2)
    if draw.dtype.itemsize <= 2:
        count = min(count, 128 if draw.dtype.itemsize == 1 else 2048)
    return draw.rng.integers(count, size=draw.shape)


def _mostly(truth: bool) -> Operand:
    """Make `all` or `any` a toss-up, so that neither answer is always right."""

    def draw_values(draw: Draw) -> Array:
        axis = draw.case.options.get("axis")
        length = draw.size if axis is None else draw.shape[axis]
        return np.asarray((draw.rng.random(draw.shape) < 0.5 ** (1 / length)) == truth)

    return Operand(draw_values)


def _well_conditioned(draw: Draw) -> Array:
    """Singular values stay within a factor of ten of 1, and so the determinant stays in range."""
    rows, columns = draw.shape[-2:]
    noise = gaussian(draw) / (4 * math.sqrt(max(rows, columns, 4)))
    # Out of order, so that elimination has to pivot.
    return np.take(np.eye(rows, columns) + noise, draw.rng.permutation(rows), axis=-2)


def _hermitian(draw: Draw) -> Array:
    matrix = gaussian(draw) / math.sqrt(draw.shape[-1])
    return np.asarray(matrix + np.conj(matrix.swapaxes(-1, -2))) / 2


def _positive_definite(draw: Draw) -> Array:
    matrix = _hermitian(draw)
    return np.asarray(matrix + (4 + 8 / draw.shape[-1]) * np.eye(draw.shape[-1]))


def as_complex(operand: Operand) -> Operand:
    """A complex operand of the case's precision."""
    return replace(operand, dtype=lambda case: np.promote_types(case.dtype, np.complex64).name)


X = Operand(_values)
Y = X.second
Z = as_complex(X)
MASK = X.typed("bool")
POSITIVE = Operand(_positive)
UNIT = uniform(-0.95, 0.95)
NONZERO = Operand(_nonzero)
# Odd sixteenths over quarters: no quotient is near a whole number, where rounding would decide.
FRACTIONS = Operand(_fractions)
DIVISORS = Operand(_divisors)
FACTORS = Operand(_factors)  # Their product neither overflows nor vanishes.
FEW = integers(0, 4)  # Many are equal, and many are zero.
REPEATING = Operand(_repeating)
SPARSE = sprinkled(X, 0, share=0.5)
SPECIAL = sprinkled(X, np.nan, np.inf, -np.inf, share=0.6)
MOSTLY_TRUE = _mostly(True)
MOSTLY_FALSE = _mostly(False)
ASCENDING = Operand(lambda draw: np.sort(_values(draw)))
RAMP = Operand(lambda draw: np.arange(draw.size).reshape(draw.shape))
WELL_CONDITIONED = Operand(_well_conditioned)
HERMITIAN = Operand(_hermitian)
POSITIVE_DEFINITE = Operand(_positive_definite)
