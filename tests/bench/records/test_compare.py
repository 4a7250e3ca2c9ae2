"""`opsmith compare`, on made-up times."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest

from opsmith.bench import Results
from opsmith.bench._cases import Case
from opsmith.bench._records.comparison import compare
from opsmith.bench._records.measurements import CaseResult, Measurement, Round, Settings, Status
from opsmith.bench._records.statistics import (
    discovery_threshold,
    median_interval,
    rank_sum_p,
    ratio_interval,
    shift_interval,
)

RNG = np.random.default_rng


def timed(rng, seconds=1e-3, *, noise=0.02, busy=0.0, power=0.9, rounds=10):
    """`busy` is the share of the rounds in which the machine runs at about half its speed."""
    turns = []
    for _ in range(rounds):
        pace = 1.85 if rng.random() < busy else 1.0
        samples = seconds * pace**power * rng.lognormal(0, noise) * rng.lognormal(0, 0.01, 3)
        paces = 2e-5 * pace * rng.lognormal(0, 0.02, 3)
        turns.append(Round(samples.tolist(), 1.0, 1.0, paces.tolist()))
    return Measurement(rounds=turns)


def run_of(*measurements, backend="numpy", version="1.0"):
    cases = [
        CaseResult(Case("custom", "exp", ((size,),), {}), {backend: measurement})
        for size, measurement in enumerate(measurements, start=1)
    ]
    backends = {backend: {"library": backend, "version": version}}
    return Results("2026-01-01", "", {"cpu": "A CPU"}, Settings(), backends, cases, True)


def outcome(old, new):
    return compare(run_of(old), run_of(new)).changes[0].outcome


@pytest.fixture
def compare_command(opsmith_command, tmp_path):
    def run(old, new):
        old.save(tmp_path / "old")
        new.save(tmp_path / "new")
        return opsmith_command("compare", tmp_path / "old", tmp_path / "new" / "results.json")

    return run


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        ({"seconds": 1.3e-3}, "slower"),
        ({"seconds": 1e-3 / 1.3}, "faster"),
        ({"seconds": 1.08e-3, "noise": 0.001}, "unchanged"),  # Significant, but small.
        ({"seconds": 1.2e-3, "noise": 0.6}, "inconclusive"),  # Large, but not significant.
        ({"seconds": 2e-3, "rounds": 1}, "inconclusive"),
    ],
)
def test_a_change_needs_significance_and_size(new, expected):
    assert outcome(timed(RNG(0)), timed(RNG(1), **new)) == expected


@pytest.mark.parametrize("power", [0.0, 0.6, 1.5])
@pytest.mark.parametrize(("old", "new"), [(0, 1), (1, 0), (0.2, 0.8)])
def test_a_busy_machine_is_no_change(old, new, power):
    found = outcome(timed(RNG(0), busy=old, power=power), timed(RNG(1), busy=new, power=power))
    assert found in ("unchanged", "inconclusive")


@pytest.mark.parametrize(("old", "new"), [(0, 0.4), (1, 1), (0.5, 0.5), (0.4, 0)])
def test_a_busy_machine_hides_no_slowdown(old, new):
    assert outcome(timed(RNG(0), busy=old), timed(RNG(1), 1.3e-3, busy=new)) == "slower"


def test_one_slowdown_stands_alone_among_300_cases():
    rng = RNG(0)

    def run(first):
        factors = [first, *rng.lognormal(0, 0.02, 299)]  # Each process has its own bias.
        return run_of(*(timed(rng, 1e-3 * factor, noise=0.04, busy=0.1) for factor in factors))

    changes = compare(run(1.0), run(1.3)).changes
    assert changes[0].outcome == "slower"
    assert {change.outcome for change in changes[1:]} <= {"unchanged", "inconclusive"}


@pytest.mark.parametrize(
    ("seconds", "expected"), [(1.0, "slower"), (1e-6, "faster"), (1.5e-3, "inconclusive")]
)
def test_a_gross_change_is_confirmed_by_the_five_rounds_of_a_slow_call(seconds, expected):
    rng = RNG(0)
    rest = [timed(rng) for _ in range(300)]
    old, new = run_of(timed(rng), *rest), run_of(timed(rng, seconds, rounds=5), *rest)
    assert compare(old, new).changes[0].outcome == expected


def test_too_few_rounds_are_named_as_the_cause(compare_command):
    runs = (run_of(timed(RNG(0), seconds, rounds=3)) for seconds in (1e-3, 1.0))
    code, out, _ = compare_command(*runs)
    assert code == 0
    assert "with --runs 30: some had only 3 rounds" in out


def test_a_slowdown_of_every_case_is_not_taken_for_drift():
    rng = RNG(0)
    old, new = (run_of(*(timed(rng, seconds) for _ in range(20))) for seconds in (1.0, 1.3))
    assert len(compare(old, new).regressions) == 20


def test_a_regression_exits_1(compare_command):
    rng = RNG(0)
    code, out, err = compare_command(
        run_of(timed(rng), timed(rng), timed(rng)), run_of(timed(rng), timed(rng, 1.3e-3))
    )
    assert (code, err) == (1, "")
    assert "1 slower, 1 unchanged." in out
    assert "Only in OLD, and not compared: 1\n  numpy exp 3 float32" in out


@pytest.mark.parametrize(
    ("old", "new", "code", "words"),
    [
        ("ok", "wrong", 1, "the reason"),
        ("ok", "missing", 1, "1 broken"),
        ("crashed", "ok", 0, "1 fixed"),
        ("wrong", "wrong", 0, "Neither run has a time"),
    ],
)
def test_losing_a_right_answer_is_a_regression(compare_command, old, new, code, words):
    runs = (
        run_of(timed(RNG(0)) if status == "ok" else Measurement(Status(status), "the reason"))
        for status in (old, new)
    )
    result = compare_command(*runs)
    assert result.code == code
    assert words in result.out


def test_a_gain_from_doing_less_is_pointed_out(compare_command):
    narrowed = replace(timed(RNG(1), 5e-4), flags=("narrowed",))
    out = compare_command(run_of(timed(RNG(0))), run_of(narrowed)).out
    assert "numpy exp 1 float32 forward cpu: no flag, and now narrowed" in out


def test_other_environments_get_a_warning(compare_command):
    new = replace(
        run_of(timed(RNG(1)), version="2.0"),
        environment={"cpu": "Another"},
        settings=Settings(threads=2),
        complete=False,
    )
    code, out, err = compare_command(run_of(timed(RNG(0))), new)
    assert code == 0
    assert "No confirmed regression" in out
    for words in ("cpu was A CPU", "threads was 1", "numpy's version was 1.0", "unfinished"):
        assert words in err


def test_lone_backends_pair_whatever_their_names(compare_command):
    code, _, err = compare_command(run_of(timed(RNG(0))), run_of(timed(RNG(1), 1), backend="fork"))
    assert code == 1
    assert "library was numpy, and is now fork" in err


def test_runs_with_nothing_in_common_are_bad_usage(compare_command):
    code, _, err = compare_command(run_of(), run_of(timed(RNG(0))))
    assert code == 2
    assert "no case on the same backend" in err


@pytest.mark.parametrize(("rows", "columns"), [(1, 1), (3, 5), (6, 4)])
def test_rank_sums_match_a_count_of_every_order(rows, columns):
    counts = [
        sum(places) - math.comb(rows, 2)
        for places in itertools.combinations(range(rows + columns), rows)
    ]
    for count in range(rows * columns + 1):
        expected = np.mean(np.array(counts) <= count)
        assert rank_sum_p(count, rows, columns) == pytest.approx(expected)


def test_the_threshold_tightens_with_the_number_of_tests():
    assert discovery_threshold([0.01, 0.5], 0.05) == 0.01
    assert discovery_threshold([0.01, *[0.5] * 99], 0.05) == 0


def test_intervals_hold_the_truth_about_95_times_in_100():
    rng = RNG(0)
    hits = []
    for _ in range(200):
        one, two = (timed(rng, seconds, noise=0.1).samples_by_round for seconds in (1.0, 2.0))
        shifts = np.subtract.outer(rng.normal(3, 1, 10), rng.normal(0, 1, 10))
        intervals = (median_interval(one), ratio_interval(two, one), shift_interval(shifts))
        hits.append([low <= truth <= high for truth, (low, high) in enumerate(intervals, start=1)])
    assert np.mean(hits, axis=0) == pytest.approx([0.95] * 3, abs=0.045)
