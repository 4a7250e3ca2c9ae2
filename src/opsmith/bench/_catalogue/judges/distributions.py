"""Judges for random draws: they must look like a large sample from NumPy."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..._worker.wire import Array
from ..problem import Judge, Problem
from .values import mismatch

_SAMPLE_SIZE = 2**17
_LEVELS = (0.002, 0.01, 0.03, *np.linspace(0.1, 0.9, 9), 0.97, 0.99, 0.998)
_SURPRISE = 25  # One test fails a right answer with a chance of about exp(-_SURPRISE).


def scalars(low: float = -math.inf, high: float = math.inf) -> Judge:
    """For independent draws of one number, which lie from `low` to `high`."""

    def judge(problem: Problem, answers: Sequence[Array]) -> str | None:
        draws = answers[0].reshape(-1)
        sample = _numpy_sample(problem, (_SAMPLE_SIZE, 1)).reshape(-1)
        return _outside(draws, low, high) or _unlike(draws, sample)

    return judge


def vectors(low: float = -math.inf, total: float | None = None) -> Judge:
    """For draws of a row of numbers each, which add up to `total` if there is one."""

    def judge(problem: Problem, answers: Sequence[Array]) -> str | None:
        (draws,) = answers
        if fault := _outside(draws, low, math.inf):
            return fault
        if total is not None and not np.allclose(draws.sum(1), total, rtol=1e-3):
            return f"a row does not add up to {total:g}"
        width = draws.shape[1]
        sample = _numpy_sample(problem, (_SAMPLE_SIZE, width))
        # The differences between columns show how they vary together.
        columns = np.eye(width)
        for weights in (*columns, *(columns - np.roll(columns, 1, axis=0))):
            if fault := _unlike((draws * weights).sum(1), (sample * weights).sum(1), total != 1):
                return f"along {weights.astype(int).tolist()}: {fault}"
        return None

    return judge


def shuffled(problem: Problem, answers: Sequence[Array]) -> str | None:
    """For a permutation of an ascending vector."""
    (answer,), data = answers, problem.inputs[0]
    if mismatch(np.sort(answer), data.astype(answer.dtype)):
        return "the values are not those of the data"
    count = len(data)
    rises = np.count_nonzero(answer[1:] > answer[:-1]) / count
    stayed = np.count_nonzero(answer[: count // 2] < data[count // 2]) / count
    if max(abs(rises - 0.5), abs(stayed - 0.25)) > _bound(0.25, count):
        return "the order is not random"
    return None


def _numpy_sample(problem: Problem, shape: tuple[int, int]) -> Array:
    return problem.evaluate(replace(problem.case, shapes=(shape,)), problem.inputs)[0]


def _bound(variance: float, count: float) -> float:
    """Bernstein's bound on how far a mean of `count` numbers from 0 to 1 strays."""
    return math.sqrt(2 * _SURPRISE * variance / count) + 2 * _SURPRISE / (3 * count)


def _outside(draws: Array, low: float, high: float) -> str | None:
    rounding = 1e-6 if draws.dtype.kind == "f" else 0
    inside = np.isfinite(draws) & (draws >= low - rounding) & (draws <= high + rounding)
    return None if inside.all() else f"{draws[~inside][0]} cannot be drawn from this distribution"


def _unlike(draws: Array, sample: Array, may_repeat: bool = False) -> str | None:
    count = 1 / (1 / len(draws) + 1 / len(sample))
    for threshold in np.quantile(sample, _LEVELS, method="lower"):
        found, expected = np.mean(draws <= threshold), float(np.mean(sample <= threshold))
        if abs(found - expected) > _bound(expected * (1 - expected), count):
            return f"{found:.1%} of draws are at most {threshold:.4g}, expected {expected:.1%}"
    is_high = draws > np.median(sample)
    centred = is_high - is_high.mean()
    if abs(np.sum(centred[1:] * centred[:-1])) / len(draws) > _bound(1 / 16, len(draws)):
        return "neighbouring draws are not independent"
    first = draws[:_SAMPLE_SIZE]
    is_continuous = draws.dtype.kind == "f" and not may_repeat
    if is_continuous and len(np.unique(first)) <= 0.6 * len(first):
        return "too many draws are the same"
    return None
