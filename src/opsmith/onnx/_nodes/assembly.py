"""Nodes that build a tensor from copies of others, in the memory order that those have."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from operator import attrgetter
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.ffi import get_function
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.arguments import checked_axis, chosen, integers
from opsmith.onnx._nodes.memory import (
    NATIVE_DTYPES,
    copied,
    memory_order,
    reshaped,
)
from opsmith.onnx._running.registry import Function, builds, computes

# NumPy joins sooner what is small, or is interleaved in runs of a few bytes.
_MANY_BYTES = 1 << 18
_SHORTEST_RUN = 16
_MOST_PARTS = 1024  # That a packed function takes.

_concatenate = get_function("runtime.concatenate")


@builds("Concat", since=4)
def concat(node: Node, *, axis: int) -> Function:
    return lambda *parts: joined(parts, axis)


def joined(parts: Sequence[Array], axis: int) -> Any:
    total = 0
    for part in parts:
        total += part.nbytes
    if total >= _MANY_BYTES and len(parts) <= _MOST_PARTS:
        largest = max(parts, key=attrgetter("nbytes"))
        order, back = memory_order(largest.shape, largest.strides)
        place = back[checked_axis(axis, len(order))]
        run = prod([largest.shape[each] for each in order[place:]]) * largest.itemsize
        if run >= _SHORTEST_RUN and largest.dtype in NATIVE_DTYPES:
            turned = [part.transpose(order) for part in parts]
            return _concatenate(turned, place, None).transpose(back)
    return np.concatenate(parts, axis)


@computes("Tile", since=6)
def tile(x: Array, repeats: Array) -> Any:
    counts = integers(repeats)
    if len(counts) != x.ndim or min(counts, default=0) < 0:
        raise ValueError(f"repeats must hold a count for each of {x.ndim} axes, got {counts}")
    pairs = list(zip(counts, x.shape, strict=True))
    repeated = np.broadcast_to(x[(None, slice(None)) * x.ndim], sum(pairs, ()))
    return reshaped(repeated, [count * size for count, size in pairs])


@computes("Trilu")
def trilu(x: Array, k: Any = None, *, upper: int = 1) -> Array:
    if x.ndim < 2:
        raise ValueError(f"input must have at least two axes, got shape {x.shape}")
    rows, columns = x.shape[-2:]
    diagonals = np.arange(columns) - np.arange(rows)[:, None]
    offset = 0 if k is None else k.item()
    result: Array = copied(x)
    dropped = diagonals < offset if upper else diagonals > offset
    np.copyto(result, "" if x.dtype == object else np.zeros((), x.dtype), where=dropped)
    return result


@computes("DepthToSpace")
def depth_to_space(x: Array, *, blocksize: int, mode: str = "DCR") -> Any:
    batch, channels, height, width = x.shape
    if blocksize < 1 or channels % blocksize**2:
        raise ValueError(f"blocksize {blocksize} does not suit {channels} channels")
    channels //= blocksize**2
    if chosen("mode", mode, {"DCR": True, "CRD": False}):
        blocks = x.reshape(batch, blocksize, blocksize, channels, height, width)
        blocks = blocks.transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(batch, channels, blocksize, blocksize, height, width)
        blocks = blocks.transpose(0, 1, 4, 2, 5, 3)
    return _as_image(blocks, 1, (batch, channels, height * blocksize, width * blocksize), x)


@computes("SpaceToDepth")
def space_to_depth(x: Array, *, blocksize: int, mode: str = "DCR") -> Any:
    batch, channels, height, width = x.shape
    if blocksize < 1 or height % blocksize or width % blocksize:
        raise ValueError(f"blocksize {blocksize} does not divide an image of {height} by {width}")
    height, width = height // blocksize, width // blocksize
    order = chosen("mode", mode, {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)})
    blocks = x.reshape(batch, channels, height, blocksize, width, blocksize).transpose(order)
    return _as_image(blocks, 3, (batch, channels * blocksize**2, height, width), x)


def _as_image(blocks: Array, channel_axes: int, shape: tuple[int, ...], like: Array) -> Any:
    """Merge the axes of `blocks`, keeping the channels last in memory if they are so in `like`."""
    if like.flags.c_contiguous or like.strides[1] != like.itemsize:
        return reshaped(blocks, shape)
    pixels = blocks.transpose(0, *range(1 + channel_axes, 6), *range(1, 1 + channel_axes))
    return reshaped(pixels, (shape[0], *shape[2:], shape[1])).transpose(0, 3, 1, 2)
