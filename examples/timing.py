"""Comparing several libraries in one process."""

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Mapping

import opsmith

SETTLE_SECONDS = 0.1


def parse_options(
    parser: argparse.ArgumentParser, argv: list[str] | None, calls: int
) -> argparse.Namespace:
    """Add --threads and --rounds, parse, and set opsmith's threads."""
    parser.add_argument("--threads", type=int, default=opsmith.get_num_threads())
    parser.add_argument("--rounds", type=int, default=7, help=f"of {calls} calls each")
    options = parser.parse_args(argv)
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    opsmith.set_num_threads(options.threads)
    return options


def require_agreement(what: str, difference: float, tolerance: float) -> None:
    if not difference <= tolerance:  # NaN fails too.
        sys.exit(f"error: the {what} differ by {difference:.1e}, more than {tolerance}")
    print(f"The {what} agree within {difference:.1e}.")


def print_times(runs: Mapping[str, Callable[[], object]], rounds: int, calls: int) -> None:
    """Time the runs in turns, so that a drift in the machine's speed meets them all alike.

    Each gets its median over `rounds` turns of `calls` calls. The first run is opsmith's.
    """
    samples: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            time.sleep(SETTLE_SECONDS)  # Lets the previous library's threads stop spinning.
            run()  # Wakes this one's threads and fills the caches.
            for _ in range(calls):
                start = time.perf_counter()
                run()
                samples[name].append(time.perf_counter() - start)
    medians = [statistics.median(times) for times in samples.values()]
    for name, seconds in zip(runs, medians, strict=True):
        print(f"{name:16}{seconds * 1e3:8.2f} ms{seconds / medians[0]:7.2f}x opsmith's time")
