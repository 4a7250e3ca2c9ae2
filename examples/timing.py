"""Timing several libraries in one process."""

import statistics
import time
from collections.abc import Callable, Mapping

SETTLE_SECONDS = 0.1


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
