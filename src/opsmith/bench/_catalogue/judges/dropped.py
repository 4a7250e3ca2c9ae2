"""Judge dropout, whose mask each library draws in its own way."""

import math
from collections.abc import Sequence

import numpy as np

from ..._worker.wire import Array
from ..problem import Problem, widen
from .values import ELEMENT_TOLERANCES, mismatch, precision

_DEVIATIONS = 6


def dropped(problem: Problem, answers: Sequence[Array]) -> str | None:
    """Each value is zero or the scaled input, and about the right share of them are zero."""
    (answer,), p = answers, problem.case.options["p"]
    scaled, info = widen(problem.inputs[0]) / (1 - p), precision(answer.dtype, problem.case.dtype)
    tolerance = ELEMENT_TOLERANCES[info.bits] * np.abs(scaled) + float(info.smallest_subnormal)
    if fault := mismatch(answer, np.where(answer == 0, 0, scaled), tolerance):
        return fault
    count, zeros = np.count_nonzero(scaled), np.count_nonzero(scaled[answer == 0])
    if abs(zeros - p * count) > _DEVIATIONS * (math.sqrt(count * p * (1 - p)) + (p > 0)):
        return f"{zeros:,} of {count:,} values were dropped, expected about {p * count:,.0f}"
    return None
