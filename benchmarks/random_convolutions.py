"""Time convolutions and deconvolutions of random shapes beside PyTorch, on one thread.

Run as `python benchmarks/random_convolutions.py [SEED [COUNT]]`. Each result is first checked
against PyTorch's. A ratio is PyTorch's time over opsmith's, and those under `--below` are listed.
"""

import argparse
import math
import random
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import torch

import opsmith
from opsmith import ffi, npx

WIDTHS = (1, 2, 3, 4, 8, 12, 16, 20, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512)
SIZES = {
    1: (50, 128, 500, 1000, 4000, 16000),
    2: (7, 14, 19, 28, 33, 56, 75, 112, 224),
    3: (6, 8, 11, 16, 24, 32),
}
KERNELS = {1: (1, 2, 3, 3, 5, 7, 9, 15, 25, 80), 2: (1, 1, 2, 3, 3, 3, 4, 5, 7), 3: (1, 2, 3, 3, 5)}
LEAST_PRODUCTS, MOST_PRODUCTS, MOST_ELEMENTS = 10**6, 3 * 10**8, 3 * 10**6


class Layer(NamedTuple):
    transposed: bool
    batch: int
    channels: int
    filters: int
    groups: int
    rank: int
    size: int
    kernel: int
    stride: int
    dilate: int
    pad: int
    channels_last: bool
    dtype: str

    @property
    def name(self) -> str:
        return "deconvolution" if self.transposed else "convolution"

    def shapes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Those of the data and the weight, with the channels first."""
        outer, inner = (self.filters, self.channels)[:: -1 if self.transposed else 1]
        return (
            (self.batch, self.channels, *[self.size] * self.rank),
            (outer, inner // self.groups, *[self.kernel] * self.rank),
        )

    def is_reasonable(self) -> bool:
        margin = self.dilate * (self.kernel - 1) + 1 - 2 * self.pad
        if self.transposed:
            windows, side = self.size, (self.size - 1) * self.stride + margin
        else:
            windows = side = (self.size - margin) // self.stride + 1
        data, weight = map(math.prod, self.shapes())
        return (
            side > 0
            and max(data, self.batch * self.filters * side**self.rank) <= MOST_ELEMENTS
            and LEAST_PRODUCTS <= self.batch * windows**self.rank * weight <= MOST_PRODUCTS
        )

    def __str__(self) -> str:
        data, weight = ("x".join(map(str, shape)) for shape in self.shapes())
        return (
            f"{self.name} {data}, {weight}, stride {self.stride}, dilate {self.dilate}, "
            f"pad {self.pad}, {self.dtype}{', channels last' * self.channels_last}"
        )


def draw_layers(seed: int) -> Iterator[Layer]:
    pick = random.Random(seed).choice
    while True:
        rank, channels, filters = pick((1, 2, 2, 2, 3)), pick(WIDTHS), pick(WIDTHS[:-1])
        groups = pick((1, 1, 1, 1, 2, 4, 8, 32, channels))
        if groups == channels > 1:
            filters = channels * pick((1, 1, 1, 2))
        kernel, dilate = pick(KERNELS[rank]), pick((1, 1, 1, 1, 2, 4))
        layer = Layer(
            pick((False, False, True)), pick((1, 1, 2, 8, 32)), channels, filters, groups, rank,
            pick(SIZES[rank]), kernel, pick((1, 1, 1, 2, 2, 3, 4)), dilate,
            pick((0, 1, 1)) * dilate * ((kernel - 1) // 2), pick((False, False, True)),
            pick(("float32",) * 5 + ("float64",)),
        )  # fmt: skip
        if channels % groups == filters % groups == 0 and filters <= 384 and layer.is_reasonable():
            yield layer


def calls(layer: Layer) -> tuple[Callable[[], Any], Callable[[], Any]]:
    """Return opsmith's call and PyTorch's, which read the same memory and are seen to agree."""
    rng, axis = np.random.default_rng(0), -1 if layer.channels_last else 1
    arrays = [
        np.moveaxis(rng.random(shape, "float32") - 0.5, 1, axis).astype(layer.dtype, order="C")
        for shape in layer.shapes()
    ]
    ours = partial(
        getattr(npx, layer.name), *arrays, stride=layer.stride, dilate=layer.dilate, pad=layer.pad,
        num_group=layer.groups, layout=f"N{'DHW'[-layer.rank :]}C" if layer.channels_last else None,
    )  # fmt: skip
    theirs = partial(
        getattr(torch, f"conv{'_transpose' * layer.transposed}{layer.rank}d"),
        *(torch.from_numpy(array).movedim(axis, 1) for array in arrays),
        stride=layer.stride, dilation=layer.dilate, padding=layer.pad, groups=layer.groups,
    )  # fmt: skip
    want = theirs().movedim(1, axis).numpy()
    if not np.abs(ours() - want).max() <= 1000 * np.finfo(layer.dtype).eps * np.abs(want).max():
        raise SystemExit(f"The results differ for {layer}")
    return ours, theirs


def best_times(*functions: Callable[[], Any], seconds: float = 0.1) -> list[float]:
    """Interleave the functions. Each runs twice in a row, so that it finds the caches warm."""
    best, deadline = [math.inf] * len(functions), time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        for i, function in enumerate(functions):
            for _ in range(2):
                start = time.perf_counter()
                function()
                best[i] = min(best[i], time.perf_counter() - start)
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed", type=int, nargs="?", default=0)
    parser.add_argument("count", type=int, nargs="?", default=260)
    parser.add_argument("--below", type=float, default=0.9, help="list the ratios under this")
    arguments = parser.parse_args()
    opsmith.set_num_threads(1)
    torch.set_num_threads(1)
    last_method = ffi.get_function("runtime.last_method")

    ratios = []
    for layer in islice(draw_layers(arguments.seed), arguments.count):
        pair = calls(layer)
        ours, theirs = best_times(*pair, seconds=0.04)
        if theirs < 1.2 * ours:  # A close call gets a longer look.
            ours, theirs = map(min, (ours, theirs), best_times(*pair, seconds=0.3))
        ratios.append(theirs / ours)
        if ratios[-1] < arguments.below:
            print(f"{ratios[-1]:5.2f}x {ours * 1e6:7.0f} µs  {layer}: {last_method(layer.name)}")
    print(
        f"Of {len(ratios)}, {sum(ratio < 0.9 for ratio in ratios)} are under 0.9x PyTorch and "
        f"{sum(ratio < 0.6 for ratio in ratios)} under 0.6x. The lowest is {min(ratios):.2f}x, "
        f"and the geometric mean {statistics.geometric_mean(ratios):.2f}x."
    )


if __name__ == "__main__":
    main()
