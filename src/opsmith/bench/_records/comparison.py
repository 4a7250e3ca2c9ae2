"""What changed between two runs. A regression needs both significance and size."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._cases import Case
from .._errors import UsageError
from .measurements import Measurement, RunRecord, Status
from .statistics import Interval, discovery_threshold, rank_sum_p, shift_interval

SMALLEST_CHANGE = 1.18  # Of the ratio of the times, in either direction.
# Two processes can differ by this much for as long as they live, which no number of rounds shows.
# So the test asks whether the change is larger than this, and not whether there is one.
_PROCESS_EFFECT = 1.05
_FALSE_DISCOVERY_RATE = 0.05
# A rank test cannot tell 1.3 times from 100 times, and few rounds among many cases never pass it.
# Slow calls get few rounds, so the worst regressions need a rule of their own.
_GROSS_CHANGE = math.log(2)
_FEWEST_FOR_GROSS = 5

# In logarithms, paces this close are the same. Beyond that, a call's time follows the pace to a
# power: 0 if it sleeps, about 1 if it computes, and at most this on the cores that were tried.
_SAME_PACE = math.log(1.08)
_HIGHEST_POWER = 1.7
_NEAR_PACE = math.log(1.12)
_FEWEST_MATCHED = 5
_MOST_ROUNDS = 50  # The work grows with the square of this.

_SETTINGS = ("threads", "include_transfer", "seed")
_BACKEND_FACTS = ("library", "version", "python", "numpy", "build")

Floats = NDArray[np.float64]


class Outcome(StrEnum):
    BROKEN = "broken"
    SLOWER = "slower"
    FIXED = "fixed"
    FASTER = "faster"
    INCONCLUSIVE = "inconclusive"
    UNCHANGED = "unchanged"


@dataclass(frozen=True)
class Change:
    """One case on one backend, in both runs."""

    case: Case
    backend: str
    old: Measurement
    new: Measurement
    outcome: Outcome = Outcome.INCONCLUSIVE
    ratio: float | None = None  # New time over old, less what the machine's pace may explain.
    interval: Interval | None = None
    p: float = 1.0  # One-sided, in the ratio's direction.
    has_drifted: bool = False  # The runs met the machine at different paces.
    is_gross: bool = False  # Every round of one run is far from every round of the other.

    @property
    def is_regression(self) -> bool:
        return self.outcome in (Outcome.BROKEN, Outcome.SLOWER)


@dataclass(frozen=True)
class Comparison:
    changes: list[Change]
    only_old: list[str]
    only_new: list[str]
    differences: list[str]  # Between the environments.

    @property
    def regressions(self) -> list[Change]:
        return [change for change in self.changes if change.is_regression]


def compare(old: RunRecord, new: RunRecord) -> Comparison:
    """Match cases by key and backends by name, and judge each pair."""
    old_names = _pair_backends(old, new)
    before, after = _cells(old), _cells(new)
    changes, only_new = [], []
    for (key, backend), (case, measurement) in after.items():
        old_name = old_names.get(backend, "")
        if (key, old_name) not in before:
            only_new.append(f"{backend} {key}")
            continue
        change = Change(case, backend, before.pop((key, old_name))[1], measurement)
        if change.old.status is change.new.status is Status.OK:
            # The pace is the time of some Python code, so it means the same only on one Python.
            same_pace = old.environment.get("cpu") == new.environment.get("cpu") and (
                old.backends[old_name].get("python") == new.backends[backend].get("python")
            )
            changes.append(_estimate(change, use_pace=same_pace))
        elif change.old.status is Status.OK:
            changes.append(replace(change, outcome=Outcome.BROKEN))
        elif change.new.status is Status.OK:
            changes.append(replace(change, outcome=Outcome.FIXED))
    if len(only_new) == len(after):
        raise UsageError(
            "the two runs have no case on the same backend: "
            f"OLD has {_contents(old)}; NEW has {_contents(new)}"
        )

    p_values = [change.p for change in changes if change.ratio]
    threshold = discovery_threshold(p_values, _FALSE_DISCOVERY_RATE)
    return Comparison(
        [replace(c, outcome=_judge(c, threshold)) if c.ratio else c for c in changes],
        [f"{backend} {key}" for key, backend in before],
        only_new,
        list(_differences(old, new, old_names)),
    )


def _pair_backends(old: RunRecord, new: RunRecord) -> dict[str, str]:
    """Return the old name of each new backend. Two runs of one backend each always pair."""
    if len(old.backends) == len(new.backends) == 1:
        return dict(zip(new.backends, old.backends, strict=True))
    return {name: name for name in new.backends if name in old.backends}


def _cells(results: RunRecord) -> dict[tuple[str, str], tuple[Case, Measurement]]:
    return {
        (result.case.key, backend): (result.case, measurement)
        for result in results.cases
        for backend, measurement in result.measurements.items()
    }


def _contents(results: RunRecord) -> str:
    if not results.cases:
        return "no cases"
    return f"cases such as '{results.cases[0].case.key}' on {', '.join(results.backends)}"


def _estimate(change: Change, use_pace: bool) -> Change:
    """Compare every old round with every new one, in logarithms.

    Where the machine's pace differed, an unknown part of a pair's difference is the machine's.
    A conclusion must then hold whether that part is none, or as much as it can be.
    """
    use_pace &= all(turn.paces_s for turn in change.old.rounds + change.new.rounds)
    old, new = _at_common_pace(_levels(change.old, use_pace), _levels(change.new, use_pace))
    shifts, drifts = np.subtract.outer(new[0], old[0]), np.subtract.outer(new[1], old[1])
    excused = _HIGHEST_POWER * (drifts - np.clip(drifts, -_SAME_PACE, _SAME_PACE))
    least, most = shifts - np.maximum(excused, 0), shifts - np.minimum(excused, 0)

    shift = float(np.clip(0.0, np.median(least), np.median(most)))  # The nearest to no change.
    against = np.sum((least if shift > 0 else -most) <= math.log(_PROCESS_EFFECT))
    low, high = shift_interval(least), shift_interval(most)
    return replace(
        change,
        ratio=math.exp(shift),
        interval=(math.exp(low[0]), math.exp(high[1])) if low and high else None,
        p=rank_sum_p(int(against), *shifts.shape),
        has_drifted=bool(np.median(np.abs(excused)) > math.log(_PROCESS_EFFECT)),
        is_gross=min(shifts.shape) >= _FEWEST_FOR_GROSS
        and bool(max(least.min(), -most.max()) >= _GROSS_CHANGE),
    )


def _levels(measurement: Measurement, use_pace: bool) -> Floats:
    """Return a row of log times over a row of log paces, with a column for each round.

    A round stands for its fastest sample, since a disturbance only ever adds time.
    """
    fastest = [
        min(zip(turn.samples_s, turn.paces_s if use_pace else repeat(1.0), strict=False))
        for turn in measurement.rounds[:_MOST_ROUNDS]
    ]
    return np.asarray(np.log(fastest).T)


def _at_common_pace(old: Floats, new: Floats) -> tuple[Floats, Floats]:
    """Keep the rounds near the pace that the runs share most, if there are enough of them."""
    bands = (
        (old[:, np.abs(old[1] - pace) <= _NEAR_PACE], new[:, np.abs(new[1] - pace) <= _NEAR_PACE])
        for pace in sorted([*old[1], *new[1]])
    )
    best = max(bands, key=lambda band: band[0].size * band[1].size)
    return best if min(rounds.shape[1] for rounds in best) >= _FEWEST_MATCHED else (old, new)


def _judge(change: Change, threshold: float) -> Outcome:
    assert change.ratio is not None
    if change.interval is None:  # Too few rounds to say anything.
        return Outcome.INCONCLUSIVE
    is_significant = change.p <= threshold or change.is_gross
    if is_significant and change.ratio >= SMALLEST_CHANGE:
        return Outcome.SLOWER
    if is_significant and change.ratio <= 1 / SMALLEST_CHANGE:
        return Outcome.FASTER
    low, high = change.interval
    is_narrow = low > 1 / SMALLEST_CHANGE and high < SMALLEST_CHANGE
    return Outcome.UNCHANGED if is_narrow else Outcome.INCONCLUSIVE


def _differences(old: RunRecord, new: RunRecord, old_names: Mapping[str, str]) -> Iterator[str]:
    shared = [name for name in new.environment if name in old.environment]
    groups: list[tuple[str, Mapping[str, Any], Mapping[str, Any], Any]] = [
        ("", old.environment, new.environment, shared),
        ("", vars(old.settings), vars(new.settings), _SETTINGS),
    ]
    for name, old_name in old_names.items():
        groups.append((f"{name}'s ", old.backends[old_name], new.backends[name], _BACKEND_FACTS))
    for owner, before, after, names in groups:
        for name in names:
            if before.get(name) != after.get(name):
                yield f"{owner}{name} was {before.get(name)}, and is now {after.get(name)}"
