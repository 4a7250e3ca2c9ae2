"""Judges for operators that have one right answer."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._worker.wire import Array
from ..problem import Judge, Problem, largest, widen

# By the bits of a real number: shares of each value, and of the largest value of a sum.
ELEMENT_TOLERANCES = {16: 4e-3, 32: 1e-5, 64: 1e-12}
SUM_TOLERANCES = {16: 4e-3, 32: 5e-5, 64: 1e-11}

_LONG_SUM = 2**16  # Past this many terms, the tolerance grows as rounding errors do.
_NUMPY_ERRORS = 4  # An answer may be this many times as far from the truth as NumPy's own is,
_LOOSEST = 0.05  # but no further than this share.


def precision(*dtypes: Any) -> "np.finfo[Any]":
    """Describe the coarsest of these dtypes that rounds at all."""
    inexact = [np.finfo(dtype) for dtype in dtypes if np.dtype(dtype).kind in "fc"]
    return min([*inexact, np.finfo(np.float64)], key=lambda info: info.bits)


def mismatch(answer: Array, expected: Array, tolerance: Array | float | None = None) -> str | None:
    """Say where the answer is off. NaN and infinity must be where they are expected."""
    agrees = answer == expected
    if expected.dtype.kind in "fcmM":
        agrees |= (answer != answer) & (expected != expected)
    if tolerance is not None:
        agrees |= np.isfinite(expected) & (np.abs(widen(answer) - expected) <= tolerance)
    if np.all(agrees):
        return None
    first = tuple(map(int, np.unravel_index(np.argmin(agrees), answer.shape)))
    style = ".9g" if expected.dtype.kind in "fc" else ""
    found = f"{answer[first]:{style}}, expected {expected[first]:{style}}"
    if tolerance is not None:
        found += f" within {np.broadcast_to(tolerance, answer.shape)[first]:.1e}"
    if answer.ndim == 0:
        return found
    return f"{np.count_nonzero(~agrees):,} of {answer.size:,} values are off; at {first}: {found}"


def first_fault(faults: Sequence[str | None]) -> str | None:
    """From a fault or None for each output, to one for the whole answer."""
    for number, fault in enumerate(faults, 1):
        if fault:
            return f"output {number}: {fault}" if len(faults) > 1 else fault
    return None


def exact(problem: Problem, answers: Sequence[Array]) -> str | None:
    """For what moves, picks, counts or compares values, and so has nothing to round."""
    return first_fault(
        [
            mismatch(answer, native.astype(answer.dtype) if answer.dtype.kind in "fc" else native)
            for answer, native in zip(answers, problem.native, strict=True)
        ]
    )


def unspecified(problem: Problem, answers: Sequence[Array]) -> None:
    """For `empty`, which promises a shape and a dtype only."""


def within(floor: float, slack: float = 1) -> Judge:
    """Hold each value to its own magnitude, plus `floor` for those that cancel to near zero."""

    def judge_output(problem: Problem, index: int, answer: Array) -> str | None:
        scale = np.abs(problem.precise[index]) + floor
        return _beyond(problem, index, answer, scale, ELEMENT_TOLERANCES, slack)

    return _each_output(judge_output)


def _summed_output(problem: Problem, index: int, answer: Array) -> str | None:
    scale = largest(problem.precise[index])
    terms = max((array.size for array in problem.inputs), default=0) / answer.size
    slack = math.sqrt(max(1, terms / _LONG_SUM))
    fault = _beyond(problem, index, answer, scale, SUM_TOLERANCES, slack)
    if fault and problem.sensitivities[index] > scale:
        scale = problem.sensitivities[index]
        return _beyond(problem, index, answer, scale, SUM_TOLERANCES, slack)
    return fault


def _each_output(judge_output: Callable[[Problem, int, Array], str | None]) -> Judge:
    def judge(problem: Problem, answers: Sequence[Array]) -> str | None:
        faults = []
        for index, (answer, native) in enumerate(zip(answers, problem.native, strict=True)):
            fault = mismatch(answer, native)
            if fault and native.dtype.kind in "fc":
                fault = judge_output(problem, index, answer)
            faults.append(fault)
        return first_fault(faults)

    return judge


def _beyond(
    problem: Problem,
    index: int,
    answer: Array,
    scale: Array | float,
    shares: dict[int, float],
    slack: float = 1,
) -> str | None:
    precise, native = problem.precise[index], problem.native[index]
    info = precision(answer.dtype, native.dtype, problem.case.dtype)
    share, tiny = min(slack * shares[info.bits], _LOOSEST), float(info.smallest_subnormal)
    if mismatch(answer, precise, share * scale + tiny) is None:
        return None
    numpy_share = largest(np.maximum(np.abs(native - precise) - tiny, 0) / scale)
    share = max(share, min(_NUMPY_ERRORS * numpy_share, _LOOSEST))
    # NumPy's own value is right by definition, and so is an overflow that the dtype forces.
    is_forced = (answer == native) | (answer == precise.astype(answer.dtype))
    return mismatch(answer, np.where(is_forced, answer, precise), share * scale + tiny)


elementwise = within(0.02)
# The rounding error of a sum follows the size of its terms, not of the value that it comes to.
summed = _each_output(_summed_output)
