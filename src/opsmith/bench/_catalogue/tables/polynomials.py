"""Polynomials as vectors of coefficients, the highest first."""

from functools import partial

import numpy as np

from ..._cases import Case, Shape
from ..._worker.wire import Array
from ..arguments import Draw, Operand, element_count
from ..domains import NONZERO, UNIT, X, uniform
from ..dtypes import WIDE_FLOATS
from ..entry import each
from ..families import FILTER, VECTOR, require
from ..judges.decompositions import as_complex, same_points
from ..judges.values import elementwise, summed

_MOST_ROOTS = 256  # Beyond this, single precision cannot tell right from wrong.
_FEWEST_POINTS = 16

_polynomial = partial(each, dtypes=WIDE_FLOATS, judge=summed, family=VECTOR)


def _check_degree(case: Case) -> None:
    require(element_count(case) <= _MOST_ROOTS, f"it is ill-conditioned above {_MOST_ROOTS} terms")


def _small_roots(draw: Draw) -> Array:
    return draw.rng.uniform(-1, 1, draw.shape) * min(1, 2 / np.sqrt(draw.size))


def _monic(draw: Draw) -> list[float]:
    return [1, draw.rng.uniform(0.25, 0.5)]


def _with_full_remainder(case: Case, outputs: list[Array]) -> list[Array]:
    """Libraries differ in how many of a remainder's leading zeros they drop."""
    quotient, remainder = outputs
    return [quotient, np.pad(remainder, (element_count(case) - len(remainder), 0))]


def _points(case: Case) -> Shape:
    return (max(element_count(case), _FEWEST_POINTS),)


_SPREAD = Operand(lambda draw: np.linspace(-1, 1, draw.size)).shaped(_points)

OPERATORS = [
    *_polynomial("polyadd polysub", X, X, judge=elementwise, grad=True),
    *_polynomial("polyder polyint", X, judge=elementwise, grad=True),
    *_polynomial("polymul", NONZERO, NONZERO.second, family=FILTER, grad=True),
    *_polynomial("polyval", X.shaped((8,)), UNIT, grad=True),
    *_polynomial(
        "polydiv", X, Operand(_monic).shaped((2,)), canonical=_with_full_remainder, limit=1024
    ),
    # NumPy's default cut-off grows with the points, until in float32 it drops whole terms.
    *_polynomial(
        "polyfit", _SPREAD, uniform(0, 2).shaped(_points), 3, kwargs={"rcond": 1e-6}, limit=256**2
    ),
    *_polynomial("poly", Operand(_small_roots), check=_check_degree, limit=64),
    *_polynomial(
        "roots", NONZERO, judge=same_points, canonical=as_complex, check=_check_degree, limit=128
    ),
]
