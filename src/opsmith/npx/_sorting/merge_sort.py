"""The host's half of `sort.cl`: sizing the tiles, and queueing the passes."""

import math
import os
from typing import Any, NamedTuple

import numpy as np

from opsmith.devices._arrays import DeviceArray
from opsmith.devices._device import Argument, Device, Kernel, Limits, count_groups, read_source

SOURCE = os.path.join(os.path.dirname(__file__), "sort.cl")
# The kernels count a row's elements in 32 bits, and keep the last index for padding.
MAX_LENGTH = 2**32 - 1
_KERNELS = ("sort_tiles", "merge_runs", "write_results", "clear")
# Beside the tile: two split points, and what a compiler keeps for itself.
_SPARE_LOCAL_BYTES = 256
# Rows go in batches, each of whose two scratch arrays takes at most this share of the memory.
_SCRATCH_SHARE = 8


class Tiling(NamedTuple):
    group_size: int
    per_thread: int

    @property
    def size(self) -> int:
        return self.group_size * self.per_thread


# A CPU runs a group's threads in turn, so it gains from fewer searches and loses no parallelism.
GPU_TILING = Tiling(group_size=256, per_thread=8)
CPU_TILING = Tiling(group_size=64, per_thread=16)


class Results(NamedTuple):
    """Packed arrays to fill, or None. Rows hold k values or indices, or n mask entries."""

    values: DeviceArray | None = None
    indices: DeviceArray | None = None
    mask: DeviceArray | None = None


def fit_tiling(limits: Limits, item_bytes: int) -> Tiling:
    """Shrink the preferred tiling until it is within the device's limits."""
    group_size, per_thread = CPU_TILING if limits.is_cpu else GPU_TILING
    while group_size > limits.group_size:
        group_size //= 2
    while group_size * (per_thread + 1) * item_bytes + _SPARE_LOCAL_BYTES > limits.local_bytes:
        if per_thread > 2:
            per_thread //= 2
        elif group_size > 1:
            group_size //= 2
        else:
            raise RuntimeError(f"{limits.local_bytes} bytes of local memory are too few to sort")
    return Tiling(group_size, per_thread)


class MergeSort:
    """The kernels for one dtype on one device."""

    def __init__(self, device: Device, dtype: np.dtype[Any]) -> None:
        self._device = device
        self._dtype = dtype
        wide = dtype.itemsize == 8
        self._item_bytes = 12 if wide else 8
        limits = device.limits
        while True:
            self._tiling = fit_tiling(limits, self._item_bytes)
            group_size, per_thread = self._tiling
            defines = {"GROUP_SIZE": group_size, "PER_THREAD": per_thread, "WIDE": wide}
            self._kernels: dict[str, Kernel] = {
                name: device.compile(read_source(SOURCE), name, defines) for name in _KERNELS
            }
            # Only the compiler knows how many threads a kernel's registers leave room for.
            allowed = min(kernel.max_group_size for kernel in self._kernels.values())
            if allowed >= group_size:
                break
            limits = limits._replace(group_size=allowed)

    def run(self, data: DeviceArray, n: int, k: int, is_ascend: bool, results: Results) -> None:
        """Rank the rows of n elements of a packed, non-empty array, and keep k of each."""
        if results.mask is not None:
            count = int(results.mask.size)
            self._map("clear", count, results.mask, np.uint64(count), self._element_size)
        if not k:
            return
        rows = math.prod(data.shape) // n
        width = min(1 << (n - 1).bit_length(), self._tiling.size)
        row_bytes = _kept(n, width, k) * self._item_bytes
        limits = self._device.limits
        budget = min(limits.buffer_bytes, limits.memory_bytes // _SCRATCH_SHARE)
        batch = min(rows, max(1, budget // row_bytes))
        front_bytes = batch * row_bytes
        back_bytes = batch * _kept(n, 2 * width, k) * self._item_bytes if width < n else 0
        # A driver may promise more memory than it has, and fail or be killed only on using it.
        arrays = [array for array in (data, *results) if array is not None]
        needed = front_bytes + back_bytes + sum(int(array.nbytes) for array in arrays)
        if needed > limits.memory_bytes:
            raise MemoryError(
                f"data is too large for {self._device.name}: sorting it takes {needed:,} bytes, "
                f"and the device has {limits.memory_bytes:,}"
            )
        front = self._device.empty((front_bytes,), np.uint8)
        back = self._device.empty((back_bytes,), np.uint8) if back_bytes else None
        for first in range(0, rows, batch):
            count = min(batch, rows - first)
            self._sort_tiles(front, data, first, count, n, k, width, is_ascend)
            items = self._merge(front, back, count, n, k, width)
            self._write(results, items, data, first, count, n, k)

    def _sort_tiles(
        self,
        target: DeviceArray,
        data: DeviceArray,
        first: int,
        rows: int,
        n: int,
        k: int,
        width: int,
        is_ascend: bool,
    ) -> None:
        bits = 8 * self._dtype.itemsize
        flip = 0 if is_ascend else 2**bits - 1
        if self._dtype.kind == "i":
            flip ^= 2 ** (bits - 1)
        runs = count_groups(n, width)
        self._launch(
            "sort_tiles",
            runs * count_groups(rows, self._tiling.size // width),
            target,
            data,
            *map(np.uint64, (first, rows)),
            *map(np.uint32, (n, k, width.bit_length() - 1, runs, _kept(n, width, k))),
            self._element_size,
            np.uint64(flip),
            self._bits_of(math.inf if self._dtype.kind == "f" else 0),
            np.uint32(self._dtype.kind == "b"),
        )

    def _merge(
        self, source: DeviceArray, target: DeviceArray, rows: int, n: int, k: int, width: int
    ) -> DeviceArray:
        """Merge back and forth until each row is one run, and return the array that has them."""
        while width < n:
            merged = min(2 * width, k)
            pairs = count_groups(n, 2 * width)
            tiles = count_groups(merged, self._tiling.size)
            pitches = _kept(n, 2 * width, k), _kept(n, width, k)
            sizes = map(np.uint32, (*pitches, min(width, k), merged, pairs, tiles))
            self._launch("merge_runs", rows * pairs * tiles, target, source, *sizes)
            source, target, width = target, source, 2 * width
        return source

    def _write(
        self,
        results: Results,
        items: DeviceArray,
        data: DeviceArray,
        first: int,
        rows: int,
        n: int,
        k: int,
    ) -> None:
        index_dtype = np.dtype(np.int64) if results.indices is None else results.indices.dtype
        self._map(
            "write_results",
            rows * k,
            *results,
            items,
            data,
            *map(np.uint64, (first, rows * k)),
            *map(np.uint32, (n, k)),
            self._element_size,
            *map(np.uint32, (index_dtype.itemsize, index_dtype.kind == "f")),
            self._bits_of(1),
        )

    @property
    def _element_size(self) -> np.uint32:
        return np.uint32(self._dtype.itemsize)

    def _bits_of(self, value: float) -> np.uint64:
        return np.uint64(np.array(value, self._dtype).view(f"u{self._dtype.itemsize}").item())

    def _map(self, name: str, count: int, *arguments: Argument) -> None:
        self._launch(name, count_groups(count, self._tiling.group_size), *arguments)

    def _launch(self, name: str, groups: int, *arguments: Argument) -> None:
        self._kernels[name].launch(self._device, groups, self._tiling.group_size, *arguments)


def _kept(n: int, width: int, k: int) -> int:
    """Return the items of a row once each of its runs of `width` elements is cut to k."""
    whole, rest = divmod(n, width)
    return whole * min(width, k) + min(rest, k)
