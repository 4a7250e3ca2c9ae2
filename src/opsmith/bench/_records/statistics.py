"""Intervals and tests. Samples of one round are correlated, so the unit is always a whole round."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

Interval = tuple[float, float]
Rounds = Sequence[Sequence[float]]

MIN_ROUNDS = 3  # With fewer, the rounds say nothing about their own scatter.
_RESAMPLES = 600
_TAIL = round(0.025 * _RESAMPLES)
_MAX_SAMPLES = 51  # Of a round. More are thinned evenly by rank, which keeps their quantiles.


def median_interval(rounds: Rounds) -> Interval | None:
    """Return the 95% bootstrap interval of the median of all the samples."""
    if len(rounds) < MIN_ROUNDS:
        return None
    return _middle(_resampled_medians(rounds))


def ratio_interval(numerator: Rounds, denominator: Rounds) -> Interval | None:
    """Return the 95% bootstrap interval of one median over the other.

    Two backends take their nth rounds side by side, so equally many rounds are drawn in pairs,
    and drift that slowed both cancels.
    """
    if min(len(numerator), len(denominator)) < MIN_ROUNDS:
        return None
    return _middle(_resampled_medians(numerator) / _resampled_medians(denominator))


def rank_sum_p(count: int, rows: int, columns: int) -> float:
    """Return the chance that `count` or fewer of the pairs between two groups go one given way.

    This is the one-sided Mann-Whitney test, for groups of `rows` and `columns` values.
    """
    return float(_rank_sum_cdf(rows, columns)[count])


def shift_interval(differences: NDArray[np.float64]) -> Interval | None:
    """Return the 95% interval of the shift between two groups, from every pair's difference."""
    outside = int(np.searchsorted(_rank_sum_cdf(*differences.shape), 0.025, side="right"))
    if not outside:
        return None
    ordered = np.sort(differences, axis=None)
    return float(ordered[outside - 1]), float(ordered[-outside])


def discovery_threshold(p_values: Sequence[float], rate: float) -> float:
    """Return the largest p that is significant among so many (Benjamini and Hochberg)."""
    ranked = enumerate(sorted(p_values), start=1)
    return max((p for rank, p in ranked if p <= rate * rank / len(p_values)), default=0.0)


@cache
def _rank_sum_cdf(rows: int, columns: int) -> NDArray[np.float64]:
    """The ways to get each count are the coefficients of a Gaussian binomial."""
    ways = [1] + [0] * (rows * columns)
    for row in range(1, rows + 1):
        for count in reversed(range(columns + row, len(ways))):
            ways[count] -= ways[count - columns - row]
        for count in range(row, len(ways)):
            ways[count] += ways[count - row]
    total = math.comb(rows + columns, rows)
    return np.cumsum([each / total for each in ways])


def _resampled_medians(rounds: Rounds) -> NDArray[np.float64]:
    step = math.ceil(max(map(len, rounds)) / _MAX_SAMPLES)
    kept = [sorted(samples)[min(step, len(samples)) // 2 :: step] for samples in rounds]
    lengths = np.array([len(samples) for samples in kept])
    padded = np.full((len(kept), lengths.max()), np.inf)  # The padding sorts last.
    for row, samples in zip(padded, kept, strict=True):
        row[: len(samples)] = samples
    draws = _draws(len(rounds))
    pooled = np.sort(padded[draws].reshape(_RESAMPLES, -1), axis=1)
    counts, rows = lengths[draws].sum(axis=1), np.arange(_RESAMPLES)
    return np.asarray((pooled[rows, (counts - 1) // 2] + pooled[rows, counts // 2]) / 2)


@cache
def _draws(count: int) -> NDArray[np.int64]:
    """Always the same, so that a saved file gives the same intervals whenever it is read."""
    return np.random.default_rng(count).integers(count, size=(_RESAMPLES, count))


def _middle(values: NDArray[np.float64]) -> Interval:
    ordered = np.sort(values)
    return float(ordered[_TAIL]), float(ordered[-1 - _TAIL])
