"""Nodes that build a tensor from copies of others, in the memory order that those have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.arguments import along, checked_axes, chosen, integers
from opsmith.onnx._nodes.memory import copied, reshaped
from opsmith.onnx._running.registry import Function, builds, computes


@builds("Concat", since=4)
def concat(node: Node, *, axis: int) -> Function:
    return lambda *parts: joined(parts, axis)


def joined(parts: Sequence[Array], axis: int) -> Array:
    return np.concatenate(parts, axis)


@computes("Tile", since=6)
def tile(x: Array, repeats: Array) -> Any:
    counts = integers(repeats)
    if len(counts) != x.ndim or min(counts, default=0) < 0:
        raise ValueError(f"repeats must hold a count for each of {x.ndim} axes, got {counts}")
    pairs = list(zip(counts, x.shape, strict=True))
    repeated = np.broadcast_to(x[(None, slice(None)) * x.ndim], sum(pairs, ()))
    return reshaped(repeated, [count * size for count, size in pairs])


@builds("Pad", since=2)
def pad_by_attributes(
    node: Node, *, pads: list[int], mode: str = "constant", value: float = 0.0
) -> Function:
    chosen("mode", mode, _SOURCES)
    return lambda x: padded(x, pads, mode, value)


@builds("Pad", since=11)
def pad(node: Node, *, mode: str = "constant") -> Function:
    chosen("mode", mode, _SOURCES)

    def by_inputs(x: Array, pads: Array, value: Any = None, axes: Any = None) -> Array:
        if value is None or value.size == 0:
            value = np.array("", object) if x.dtype == object else np.zeros((), x.dtype)
        return padded(x, integers(pads), mode, value.reshape(()), integers(axes))

    return by_inputs


# What fills the borders of the data that lies from `start` to `end`, where `after` more follow.
_SOURCES: dict[str, Any] = {
    "constant": None,
    "edge": lambda start, end, after: (slice(start, start + 1), slice(end - 1, end)),
    "reflect": lambda start, end, after: (
        slice(2 * start, start, -1),
        slice(end - 2, end - 2 - after if end - 2 >= after else None, -1),
    ),
    "wrap": lambda start, end, after: (slice(end - start, end), slice(start, start + after)),
}


def padded(x: Array, pads: list[int], mode: Any, value: Any, axes: Any = None) -> Array:
    """A negative width cuts, before any border is made."""
    axes = range(x.ndim) if axes is None else checked_axes(axes, x.ndim)
    if len(pads) != 2 * len(axes):
        raise ValueError(f"pads must hold two widths for each of {len(axes)} axes, got {pads}")
    shape, inside = list(x.shape), [slice(None)] * x.ndim
    borders = []
    for axis, before, after in zip(axes, pads, pads[len(axes) :], strict=False):
        size = shape[axis]
        shape[axis] += before + after
        if shape[axis] < 0:
            raise ValueError(f"pads {pads} cut more than axis {axis} holds, which is {size}")
        if before < 0 or after < 0:
            x = x[along(axis, slice(max(-before, 0), max(size + min(after, 0), 0)))]
        if before > 0 or after > 0:
            inside[axis] = slice(max(before, 0), max(before, 0) + x.shape[axis])
            borders.append((axis, max(before, 0), max(after, 0)))
    if not borders:
        return x
    if mode != "constant" and any(max(widths) >= x.shape[axis] for axis, *widths in borders):
        return _padded_widely(x, borders, mode, shape)

    result = np.empty_like(x, shape=shape)
    result[tuple(inside)] = x
    for axis, start, after in borders:
        end = start + x.shape[axis]
        sources = _SOURCES[mode] and _SOURCES[mode](start, end, after)
        if start:
            first = result[along(axis, sources[0])] if sources else value
            result[along(axis, slice(start))] = first
        if after:
            last = result[along(axis, sources[1])] if sources else value
            result[along(axis, slice(end, None))] = last
    return result


def _padded_widely(
    x: Array, borders: list[tuple[int, int, int]], mode: Any, shape: list[int]
) -> Any:
    """For borders that need the data more than once."""
    widths = [(0, 0)] * x.ndim
    for axis, before, after in borders:
        widths[axis] = (before, after)
    return np.pad(x, widths, mode).reshape(shape)


@computes("CenterCropPad")
def center_crop_pad(x: Array, shape: Array, *, axes: list[int] | None = None) -> Array:
    named = checked_axes(axes or range(x.ndim), x.ndim)
    growth = [size - x.shape[axis] for axis, size in zip(named, integers(shape), strict=True)]
    before = [int(more / 2) for more in growth]
    after = [more - some for more, some in zip(growth, before, strict=True)]
    return padded(x, before + after, "constant", 0, named)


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
