"""The host's half of `binary.cl`. Arrays are on the device, and arguments are checked."""

import math
import os
from typing import Any, NamedTuple

import numpy as np

from opsmith._core.aliases import Array
from opsmith.devices._arrays import DeviceArray
from opsmith.devices._device import Argument, Device, Limits, count_groups, read_source

SOURCE = os.path.join(os.path.dirname(__file__), "binary.cl")
# Of the tiled product: a thread's results along each axis, and the words compared at a time.
_REACH, _DEPTH = 4, 8
_LARGEST_SIDE = 16
_SPARE_LOCAL_BYTES = 64
# With fewer rows on either side, most of a tile would be padding.
_FEWEST_TILED = 12


class Finish(NamedTuple):
    """A result is `(start + factor * the bits that differ) * scale + bias`.

    It is float32 if there is a scale or a bias, each a scalar or one per column, and else int32.
    """

    start: int = 0
    factor: int = 1
    scale: DeviceArray | np.float32 | None = None
    bias: DeviceArray | np.float32 | None = None


def fit_defines(limits: Limits) -> dict[str, int]:
    """Return the source's macros, with the largest group that is within the device's limits."""
    side = _LARGEST_SIDE
    while side > 1 and (
        side * side > limits.group_size
        or 2 * 8 * _DEPTH * (side * _REACH + 1) + _SPARE_LOCAL_BYTES > limits.local_bytes
    ):
        side //= 2
    return {"SIDE": side, "REACH": _REACH, "DEPTH": _DEPTH}


def binarize(device: Device, x: DeviceArray) -> DeviceArray:
    return _map(device, "binarize", x.shape, np.bool_, *_signs(device, x))


def pack(device: Device, x: DeviceArray, axis: int) -> DeviceArray:
    """Return rows of bytes, with the packed axis last."""
    before, nbits, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    shape = (*before, *after, count_groups(nbits, 8))
    sizes = np.uint64(nbits), np.uint64(math.prod(after))
    return _map(device, "pack", shape, np.uint8, *sizes, *_signs(device, x))


def unpack(device: Device, rows: DeviceArray, nbits: int, axis: int) -> DeviceArray:
    before, after = rows.shape[:axis], rows.shape[axis:-1]
    sizes = np.uint64(nbits), np.uint64(math.prod(after))
    return _map(device, "unpack", (*before, nbits, *after), np.int8, *sizes, device.packed(rows))


def copy_bits(device: Device, rows: DeviceArray, nbits: int) -> DeviceArray:
    """Return a copy in which the bits past `nbits` are zero."""
    return _map(device, "take_rows", rows.shape, np.uint8, *_row(nbits), device.packed(rows), None)


def take(device: Device, array: DeviceArray, indices: Array, axes: int = 1) -> DeviceArray:
    """Return the bytes at `indices`, which count through the first `axes` axes in C order."""
    rest = array.shape[axes:]
    sources = device.packed(array), device.upload(indices.astype(np.uint64))
    shape = (*indices.shape, *rest)
    return _map(device, "take_rows", shape, np.uint8, *_row(8 * math.prod(rest)), *sources)


def xnor(device: Device, a: DeviceArray, b: DeviceArray, nbits: int) -> DeviceArray:
    shape = np.broadcast_shapes(a.shape, b.shape)
    device.check_fits(math.prod(shape))
    operands = *_broadcast(device, a, shape), *_broadcast(device, b, shape)
    return _map(device, "xnor", shape, np.uint8, *_row(nbits), *operands)


def product(device: Device, a: DeviceArray | None, b: DeviceArray, finish: Finish) -> DeviceArray:
    """Compare each row of `a`, or for None one of zeros, with each of `b`."""
    a_shape, b_shape = () if a is None else a.shape[:-1], b.shape[:-1]
    is_float = finish.scale is not None or finish.bias is not None
    result = device.empty((*a_shape, *b_shape), np.float32 if is_float else np.int32)
    if not result.size:
        return result
    rows, columns, width = math.prod(a_shape), math.prod(b_shape), b.shape[-1]
    operands = (
        None if a is None else device.packed(a),
        np.uint64(rows),
        device.packed(b),
        np.uint64(columns),
        np.uint32(width),
    )
    writing = (
        result,
        np.uint32(finish.start % 2**32),
        np.uint32(finish.factor % 2**32),
        np.uint32(is_float),
        *_per_column(device, finish.scale, 1.0),
        *_per_column(device, finish.bias, -0.0),  # Adding 0.0 would change -0.0.
    )
    if min(rows, columns) >= _FEWEST_TILED:
        kernel = _Fitted(device, "product_tiles")
        tile = kernel.side * _REACH
        kernel.launch(count_groups(rows, tile) * count_groups(columns, tile), *operands, *writing)
    else:
        kernel = _Fitted(device, "product_rows")
        # On a GPU, threads that share a row read it in one sweep. A CPU would run them in turn.
        lanes = 1 if device.limits.is_cpu else min(max(width // 16, 1), kernel.group_size)
        lane_bits = lanes.bit_length() - 1
        groups = count_groups(rows * columns << lane_bits, kernel.group_size)
        kernel.launch(groups, *operands, np.uint32(lane_bits), *writing)
    return result


class _Fitted:
    """A kernel, compiled for the largest group that it can run with."""

    def __init__(self, device: Device, name: str) -> None:
        self._device = device
        limits = device.limits
        while True:
            defines = fit_defines(limits)
            self.side, self.group_size = defines["SIDE"], defines["SIDE"] ** 2
            self._kernel = device.compile(read_source(SOURCE), name, defines)
            # Only the compiler knows how many threads a kernel's registers leave room for.
            if self._kernel.max_group_size >= self.group_size:
                break
            limits = limits._replace(group_size=self._kernel.max_group_size)

    def launch(self, groups: int, *arguments: Argument) -> None:
        self._kernel.launch(self._device, groups, self.group_size, *arguments)


def _map(
    device: Device, name: str, shape: tuple[int, ...], dtype: type, *arguments: Argument
) -> DeviceArray:
    """Return a new array, of which the kernel has written an element a thread."""
    result = device.empty(shape, dtype)
    if count := math.prod(shape):
        kernel = _Fitted(device, name)
        kernel.launch(count_groups(count, kernel.group_size), result, np.uint64(count), *arguments)
    return result


def _signs(device: Device, x: DeviceArray) -> tuple[Argument, ...]:
    """Return the array, its element size, and the bit patterns that `is_plus` takes."""
    size = x.dtype.itemsize
    sign = 1 << (8 * size - 1)
    if x.dtype.kind == "f":
        patterns = 0, int(np.array(np.inf, f"f{size}").view(f"u{size}")), sign
    else:
        patterns = (1, 0xFF, 1) if x.dtype.kind == "b" else (0, sign - 1, 0)
    return device.packed(x), np.uint32(size), *map(np.uint64, patterns)


def _row(nbits: int) -> tuple[Argument, Argument]:
    """Return a row's width, and the bits of its last byte that are used."""
    return np.uint64(count_groups(nbits, 8)), np.uint32(0xFF << -nbits % 8 & 0xFF)


def _broadcast(device: Device, rows: DeviceArray, shape: tuple[int, ...]) -> tuple[Argument, ...]:
    """Return the rows, their number and how often each is repeated, as `xnor` takes them."""
    wanted = shape[:-1]
    sizes = (1,) * (len(shape) - rows.ndim) + tuple(rows.shape[:-1])
    own = [axis for axis, size in enumerate(sizes) if size != 1]
    start, stop = (own[0], own[-1] + 1) if own else (0, 0)
    if sizes[start:stop] != wanted[start:stop] and math.prod(shape):
        # An axis between two of its own is broadcast, which takes a copy.
        indices = np.arange(math.prod(sizes)).reshape(sizes[start:stop])
        rows = take(device, rows, np.broadcast_to(indices, wanted[start:stop]), rows.ndim - 1)
    count, repeats = math.prod(wanted[start:stop]), math.prod(wanted[stop:])
    return device.packed(rows), np.uint64(count), np.uint64(repeats)


def _per_column(device: Device, values: Any, neutral: float) -> tuple[Argument, Argument]:
    if values is None or isinstance(values, np.float32):
        return None, np.float32(neutral) if values is None else values
    return device.packed(values), np.float32(neutral)
