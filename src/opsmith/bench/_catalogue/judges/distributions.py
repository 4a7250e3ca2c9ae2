"""Judges for random draws: they must look like a large sample from NumPy."""

import math
from collections.abc import Sequence

import numpy as np

from ..._cases import Case
from ..._worker.wire import Array
from ..problem import Judge, Problem
from .values import mismatch

_MOST_COMPARED = 2**17  # Among more, even right float32 draws repeat.
_LEVELS = (0.002, 0.01, 0.03, *np.linspace(0.1, 0.9, 9), 0.97, 0.99, 0.998)
_SURPRISE = 25  # One test fails a right answer with a chance of about exp(-_SURPRISE).


def as_counts(case: Case, outputs: list[Array]) -> list[Array]:
    """Most libraries hold the draws of a discrete distribution in floats, if whole ones."""
    return [
        output.astype(np.int64)
        if case.dtype == "int64" and output.dtype.kind == "f" and np.all(output % 1 == 0)
        else output
        for output in outputs
    ]


def scalars(low: float = -math.inf, high: float = math.inf) -> Judge:
    """For independent draws of one number, which lie from `low` to `high`."""

    def judge(problem: Problem, answers: Sequence[Array]) -> str | None:
        draws, sample = answers[0].reshape(-1), problem.sample.reshape(-1)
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
        # The differences between columns show how they vary together.
        columns, sample = np.eye(draws.shape[1], dtype=np.int8), problem.sample
        for weights in (*columns, *(columns - np.roll(columns, 1, axis=0))):
            if fault := _unlike(_project(draws, weights), _project(sample, weights)):
                return f"along {weights.tolist()}: {fault}"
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


def _project(rows: Array, weights: Array) -> Array:
    return np.asarray(np.einsum("ij,j->i", rows, weights))


def _bound(variance: float, count: float) -> float:
    """Bernstein's bound on how far a mean of `count` numbers from 0 to 1 strays."""
    return math.sqrt(2 * _SURPRISE * variance / count) + 2 * _SURPRISE / (3 * count)


def _outside(draws: Array, low: float, high: float) -> str | None:
    rounding = 1e-6 if draws.dtype.kind == "f" else 0
    inside = np.isfinite(draws) & (draws >= low - rounding) & (draws <= high + rounding)
    return None if inside.all() else f"{draws[~inside][0]} cannot be drawn from this distribution"


def _unlike(draws: Array, sample: Array) -> str | None:
    count = 1 / (1 / len(draws) + 1 / len(sample))
    ordered = np.sort(sample)
    for level in _LEVELS:
        threshold = ordered[int(level * len(ordered))]
        found = np.count_nonzero(draws <= threshold) / len(draws)
        expected = int(np.searchsorted(ordered, threshold, side="right")) / len(ordered)
        if abs(found - expected) > _bound(expected * (1 - expected), count):
            return f"{found:.1%} of draws are at most {threshold:.4g}, expected {expected:.1%}"
    is_high = draws > ordered[len(ordered) // 2]
    centred = is_high - is_high.mean()
    if abs(np.sum(centred[1:] * centred[:-1])) / len(draws) > _bound(1 / 16, len(draws)):
        return "neighbouring draws are not independent"
    first = draws[:_MOST_COMPARED]
    if draws.dtype.kind == "f" and len(np.unique(first)) <= 0.6 * len(first):
        return "too many draws are the same"
    return None
