"""Search 5 and 50 million memory-mapped codes of 32 bytes, for the time and the memory it takes.

Run as `python benchmarks/binary_scale.py`, on Linux. It writes a temporary file of 1.6 GB, which
should then fit the page cache. The smaller search reads the start of the same file.
"""

import argparse
import re
import statistics
import tempfile
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import opsmith
from opsmith import binary

WIDTH, K = 32, 10
CHUNK = 1_000_000


def anonymous_bytes() -> int:
    """The memory that the process has touched, native code's included, less mapped files."""
    match = re.search(r"RssAnon:\s*(\d+) kB", Path("/proc/self/status").read_text())
    assert match
    return int(match[1]) * 1024


def peak_growth(call: Callable[[], object]) -> int:
    """Sample the memory while the call, which releases the GIL, runs on another thread."""
    before = peak = anonymous_bytes()
    thread = threading.Thread(target=call)
    thread.start()
    while thread.is_alive():
        peak = max(peak, anonymous_bytes())
        thread.join(0.0005)
    return max(peak, anonymous_bytes()) - before


def check(query: Any, codes: Any, distances: Any, indices: Any) -> None:
    table = np.concatenate(
        [
            np.bitwise_count((codes[at : at + CHUNK] ^ query).view(np.uint64)).sum(1, np.int16)
            for at in range(0, len(codes), CHUNK)
        ]
    )
    near = np.flatnonzero(table <= distances[-1])
    wanted = near[table[near].argsort(stable=True)[:K]]
    if not (np.array_equal(indices, wanted) and np.array_equal(distances, table[wanted])):
        raise SystemExit(f"the search of {len(codes):,} codes gave a wrong result")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--codes", type=int, default=50_000_000, help="in the larger search")
    parser.add_argument("--queries", type=int, nargs="+", default=[1, 100])
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--folder", help="for the temporary file")
    options = parser.parse_args()

    rng = np.random.default_rng(0)
    with tempfile.TemporaryFile(dir=options.folder) as file:
        for at in range(0, options.codes, CHUNK):
            file.write(rng.bytes(min(CHUNK, options.codes - at) * WIDTH))
        file.flush()
        stored = np.memmap(file, np.uint8, "r", shape=(options.codes, WIDTH))

    print(f"k = {K}, {opsmith.get_num_threads()} threads, median of {options.runs} runs")
    print(f"{'queries':>8}{'codes':>12}{'ms':>10}{'ratio':>8}{'MB allocated':>14}")
    for count in options.queries:
        queries = rng.integers(0, 256, (count, WIDTH), np.uint8)
        sets = [stored[: options.codes // 10], stored]
        calls = [partial(binary.search, queries, codes, K) for codes in sets]
        # First, so that the memory which the threads keep is counted.
        growths = [peak_growth(call) for call in calls]
        # In turns, so that a busy spell of the machine falls on both alike.
        samples: list[list[float]] = [[], []]
        for _ in range(options.runs):
            for call, times in zip(calls, samples, strict=True):
                start = time.perf_counter()
                call()
                times.append(time.perf_counter() - start)
        for codes, call, times, growth in zip(sets, calls, samples, growths, strict=True):
            check(queries[-1], codes, *(result[-1] for result in call()))
            median = statistics.median(times)
            ratio = median / statistics.median(samples[0])
            print(f"{count:8}{len(codes):12,}{1e3 * median:10.1f}{ratio:8.1f}{growth / 1e6:14.1f}")


if __name__ == "__main__":
    main()
