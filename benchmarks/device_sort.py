"""Time opsmith's OpenCL sort beside PyOpenCL's RadixSort, on keys that are already on the device.

Run as `python benchmarks/device_sort.py`. RadixSort needs Mako.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from pyopencl.algorithm import RadixSort

import opsmith
from opsmith import npx

# RadixSort's default is 2.
DIGIT_BITS = (2, 3, 4)


def radix_sort(keys: Any, bits: int) -> Callable[[], Any]:
    sorter = RadixSort(keys.context, "int *keys", "keys[i]", ["keys"], bits_at_a_time=bits)
    return lambda: sorter(keys, key_bits=32)[0][0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="opencl")
    parser.add_argument("--size", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=15)
    options = parser.parse_args()

    # Not negative, since RadixSort orders keys as unsigned.
    host = np.random.default_rng(0).integers(0, 2**31, options.size, dtype=np.int32)
    keys = opsmith.to_device(host, options.device)
    order = np.argsort(host, kind="stable")
    contenders: dict[str, tuple[Callable[[], Any], Any]] = {
        "opsmith sort": (lambda: npx.sort(keys), host[order]),
        "opsmith argsort": (lambda: npx.argsort(keys), order),
    }
    for bits in DIGIT_BITS:
        contenders[f"RadixSort, {bits} bits a pass"] = (radix_sort(keys, bits), host[order])
    # This also compiles the kernels.
    for name, (call, expected) in contenders.items():
        if not np.array_equal(call().get(), expected):
            raise SystemExit(f"{name} gave a wrong result")

    # In turns, so that a busy spell of the machine falls on all alike.
    samples: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(options.runs):
        for name, (call, _) in contenders.items():
            start = time.perf_counter()
            call()
            keys.queue.finish()
            samples[name].append(time.perf_counter() - start)

    print(f"{options.size:,} random int32 keys on {keys.queue.device.name}, {options.runs} runs")
    print(f"{'':26}{'median ms':>10}{'least ms':>10}{'median over opsmith sort':>26}")
    ours = statistics.median(samples["opsmith sort"])
    for name, times in samples.items():
        median = statistics.median(times)
        print(f"{name:26}{1e3 * median:10.1f}{1e3 * min(times):10.1f}{median / ours:26.2f}")


if __name__ == "__main__":
    main()
