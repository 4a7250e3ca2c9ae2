"""Measure how often `opsmith compare` raises a false alarm, and whether it catches a slowdown.

    python benchmarks/compare_accuracy.py [--keep DIR]

The library under test is NumPy, with a few functions wrapped so that a second build can make them
30% slower. Every run is `opsmith bench` at its default settings. It takes under ten minutes.
Exits with 1 if 1% of the cases or more are false alarms, or if a slowdown is missed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from opsmith import bench
from opsmith.bench._records.comparison import Outcome, compare

SLOWDOWN = 1.3
SHAPE = "128x128"
SUITES = ("common", "fft", "linalg")
PLANTED = ("exp", "log", "sin", "tanh", "arctan2", "sort", "cumsum", "std", "median", "matmul")
BYSTANDERS = ("add", "sum")
FLAGGED = (Outcome.SLOWER, Outcome.FASTER, Outcome.BROKEN, Outcome.FIXED)

LIBRARY = """
from time import perf_counter

import numpy


def __getattr__(name):
    return getattr(numpy, name)


def slowed(function):
    def call(*args, **kwargs):
        start = perf_counter()
        result = function(*args, **kwargs)
        end = start + (perf_counter() - start) * {factor}
        while perf_counter() < end:
            pass
        return result

    return call


globals().update({{name: slowed(getattr(numpy, name)) for name in {planted}}})
"""


def run_build(folder: Path, names: Sequence[str], factor: float) -> bench.Results:
    folder.mkdir(parents=True)
    (folder / "subject.py").write_text(LIBRARY.format(factor=factor, planted=PLANTED))
    options = ["--backend", "subject", "--shape", SHAPE, "--out", str(folder)]
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    subprocess.run(
        [sys.executable, "-m", "opsmith", "bench", *names, *options],
        env={**os.environ, "PYTHONPATH": path},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return bench.load(folder)


def caught_alone(old: bench.Results, same: bench.Results, slow: bench.Results) -> list[bool]:
    """For each slowed case, is it found when every other case is unchanged?"""
    caught = []
    for planted in (result for result in slow.cases if result.case.operator in PLANTED):
        key = planted.case.key
        cases = [planted if result.case.key == key else result for result in same.cases]
        regressions = compare(old, replace(same, cases=cases)).regressions
        caught.append(any(change.case.key == key for change in regressions))
    return caught


def measure_large_runs(folder: Path, names: Sequence[str]) -> bool:
    old = run_build(folder / "old", names, 1.0)
    same = run_build(folder / "same", names, 1.0)
    slow = run_build(folder / "slow", names, SLOWDOWN)

    outcomes = Counter(change.outcome for change in compare(old, same).changes)
    alarms, total = sum(outcomes[outcome] for outcome in FLAGGED), outcomes.total()
    print(f"Two runs of one build: {alarms} of {total} cases flagged ({alarms / total:.2%})")
    print("  " + ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))

    changes = compare(old, slow).changes
    together = [change.is_regression for change in changes if change.case.operator in PLANTED]
    others = [change.outcome for change in changes if change.case.operator not in PLANTED]
    print(f"30% slowdowns among them: {sum(together)} of {len(together)} caught")
    print(f"  {sum(outcome in FLAGGED for outcome in others)} of the other {len(others)} flagged")
    alone = caught_alone(old, same, slow)
    print(f"  {sum(alone)} of {len(alone)} caught as the only change in the run")
    return alarms < total / 100 and all(together)


def measure_small_runs(folder: Path, trials: int) -> bool:
    caught = alarms = 0
    for name in PLANTED[:trials]:
        old = run_build(folder / f"{name}-old", [name, *BYSTANDERS], 1.0)
        slow = run_build(folder / f"{name}-slow", [name, *BYSTANDERS], SLOWDOWN)
        found = {change.case.operator for change in compare(old, slow).regressions}
        caught += name in found
        alarms += len(found - {name})
    print(f"A 30% slowdown in one of three operators: caught in {caught} of {trials} pairs of runs")
    print(f"  {alarms} of the other {trials * len(BYSTANDERS)} flagged")
    return caught == trials


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("names", nargs="*", default=SUITES, help="what the large runs cover")
    parser.add_argument("--trials", type=int, default=6, choices=range(len(PLANTED) + 1))
    parser.add_argument("--keep", type=Path, metavar="DIR", help="save the runs in this folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = (arguments.keep or Path(scratch)).absolute()
        large = measure_large_runs(folder, arguments.names)
        small = measure_small_runs(folder, arguments.trials)
    sys.exit(0 if large and small else 1)


if __name__ == "__main__":
    main()
