"""Judge gradients against finite differences of NumPy's forward pass, in float64."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..._worker.wire import Array
from ..problem import Problem, widen
from .values import precision

_DIRECTIONS = 3
_STEP = 2.0**-30  # Far below float32's spacing, so that it crosses no kink but an exact tie.
GRADIENT_TOLERANCES = {16: 2e-2, 32: 2e-4, 64: 1e-6}
_ROUNDING = 8 * float(np.finfo(np.float64).eps) / _STEP


@dataclass(frozen=True)
class _Slope:
    """The slope of `sum(cotangent * result)` along one direction."""

    value: float
    scale: float  # The size of such a slope, had its terms not happened to cancel.
    doubt: float  # From rounding, and from ties, where a gradient may favour either side.


class GradientJudge:
    """A gradient's product with any direction must be the slope in that direction.

    An error in any one element shows in a random direction, so a few of them test them all.
    """

    def __init__(self, problem: Problem, cotangent: Array, operands: Sequence[int]) -> None:
        self._problem = problem
        self._cotangent = widen(cotangent)
        self._slopes = {
            operand: [self._measure(operand, number) for number in range(_DIRECTIONS)]
            for operand in operands
        }

    def find_fault(self, operand: int, gradient: Array) -> str | None:
        info = precision(gradient.dtype, self._problem.case.dtype)
        for number, slope in enumerate(self._slopes[operand]):
            direction = self._direction(operand, number)
            found = float(np.sum(gradient * direction))
            underflow = 2 * float(info.smallest_subnormal) * _norm(direction)
            tolerance = GRADIENT_TOLERANCES[info.bits] * slope.scale + slope.doubt + underflow
            if not abs(found - slope.value) <= tolerance:
                return (
                    f"the gradient gives a slope of {found:.7g} in a random direction, "
                    f"but finite differences give {slope.value:.7g} within {tolerance:.1e}"
                )
        return None

    def _direction(self, operand: int, number: int) -> Array:
        values = widen(self._problem.inputs[operand])
        noise = np.random.default_rng([1, operand, number]).standard_normal(values.shape)
        return np.asarray(noise * (np.abs(values) + 0.25))

    def _measure(self, operand: int, number: int) -> _Slope:
        step = _STEP * self._direction(operand, number)
        ahead, behind = self._moved(operand, step), self._moved(operand, -step)
        (here,) = self._problem.precise
        terms = self._cotangent * (ahead - behind) / (2 * _STEP)
        bends = self._cotangent * ((ahead - here) - (here - behind)) / _STEP
        doubt = 3 * _norm(bends) + _ROUNDING * _norm(self._cotangent * here)
        return _Slope(float(np.sum(terms)), _norm(terms), doubt)

    def _moved(self, operand: int, step: Array) -> Array:
        inputs = [widen(array) for array in self._problem.inputs]
        inputs[operand] = inputs[operand] + step
        return self._problem.in_double(inputs)[0]


def _norm(array: Array) -> float:
    return float(np.sqrt(np.sum(np.square(array))))
