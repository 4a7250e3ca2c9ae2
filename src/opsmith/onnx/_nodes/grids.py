"""Nodes that move an image's pixels to or from places that another input gives."""

from __future__ import annotations

from collections.abc import Callable
from itertools import product
from math import prod
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.arguments import chosen, integers
from opsmith.onnx._nodes.indexing import check_indices
from opsmith.onnx._nodes.memory import reshaped, widened
from opsmith.onnx._running.registry import Function, builds, computes

Taps = list[tuple[Array, Any]]  # The pixels that a place reads along one axis, and their weights.


def _nearest(at: Array) -> Taps:
    return [(np.rint(at), 1)]


def _linear(at: Array) -> Taps:
    below = np.floor(at)
    return [(below, 1 - (at - below)), (below + 1, at - below)]


def _cubic(at: Array) -> Taps:
    """Keys's kernel, with a = -0.75."""
    below = np.floor(at)
    past, short = at - below, 1 - (at - below)
    return [
        (below - 1, -0.75 * past * short**2),
        (below, (1.25 * past - 2.25) * past**2 + 1),
        (below + 1, (1.25 * short - 2.25) * short**2 + 1),
        (below + 2, -0.75 * short * past**2),
    ]


_KERNELS: dict[str, Callable[[Array], Taps]] = {
    "nearest": _nearest,
    "linear": _linear,
    "bilinear": _linear,
    "cubic": _cubic,
    "bicubic": _cubic,
}


def _reflected(pixels: Array, low: float, high: float) -> Any:
    span = high - low
    return high - np.abs((pixels - low) % (2 * span) - span) if span else np.zeros_like(pixels)


@builds("GridSample")
def grid_sample(
    node: Node, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Function:
    kernel = chosen("mode", mode, _KERNELS)
    chosen("padding_mode", padding_mode, dict.fromkeys(["zeros", "border", "reflection"]))
    margin = 0 if align_corners else 0.5

    def taps_along(places: Array, size: int) -> Taps:
        """A pixel outside the image becomes number `size`, where there is a zero."""
        low, high = -margin, size - 1 + margin
        at = (places + 1) / 2 * (size - 1) if align_corners else ((places + 1) * size - 1) / 2
        if padding_mode == "border":
            at = at.clip(-2, size + 1)  # From there on, every tap is on the border.
        taps = []
        for pixels, weights in kernel(at):
            if padding_mode == "border":
                pixels = pixels.clip(0, size - 1)
            elif padding_mode == "reflection":
                pixels = _reflected(pixels, low, high)
            inside = (pixels >= 0) & (pixels < size)
            taps.append((np.where(inside, pixels, size).astype(np.intp), weights))
        return taps

    def sampled(x: Array, grid: Array) -> Any:
        batch, channels, *sizes = x.shape
        if grid.ndim != x.ndim or len(grid) != batch or grid.shape[-1] != len(sizes):
            raise ValueError(f"a grid of shape {grid.shape} does not suit an image of {x.shape}")
        # With the channels last, a tap is a row.
        image = np.zeros((batch, *[size + 1 for size in sizes], channels), x.dtype)
        image[(slice(None), *map(slice, sizes))] = np.moveaxis(x, 1, -1)
        rows = widened(image).reshape(prod(image.shape[:-1]), channels)
        places = np.moveaxis(widened(grid), -1, 0)[::-1]
        total = None
        for taps in product(*map(taps_along, places, sizes)):
            row = np.arange(batch).reshape(batch, *[1] * len(sizes))
            for (pixels, _), size in zip(taps, sizes, strict=True):
                row = row * (size + 1) + pixels
            term = rows.take(row, 0)
            if kernel is not _nearest:
                term = term * np.expand_dims(prod(weights for _, weights in taps), -1)
            total = term if total is None else np.add(total, term, out=total)
        return np.moveaxis(np.asarray(total, x.dtype), -1, 1)

    return sampled


@computes("AffineGrid")
def affine_grid(theta: Array, size: Array, *, align_corners: int = 0) -> Array:
    batch, _, *sizes = integers(size)
    rank = len(sizes)
    if theta.shape != (batch, rank, rank + 1):
        raise ValueError(f"theta must have shape {(batch, rank, rank + 1)}, got {theta.shape}")
    *slopes, grid = np.moveaxis(theta.astype(float), -1, 0).reshape(-1, batch, *[1] * rank, rank)
    for axis, (count, slope) in enumerate(zip(reversed(sizes), slopes, strict=True)):
        reach = 1 if align_corners else 1 - 1 / max(count, 1)
        grid = grid + slope * np.linspace(-reach, reach, count).reshape(-1, *[1] * (axis + 1))
    return np.asarray(grid, theta.dtype)


@computes("MaxUnpool")
def max_unpool(
    x: Array,
    indices: Array,
    output_shape: Any = None,
    *,
    kernel_shape: list[int],
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Array:
    if indices.shape != x.shape:
        raise ValueError(f"I must have the shape of X, {x.shape}, got {indices.shape}")
    shape = integers(output_shape)
    if shape is None:
        rank, shape = x.ndim - 2, list(x.shape[:2])
        strides, pads = strides or [1] * rank, pads or [0] * 2 * rank
        axes = zip(x.shape[2:], strides, kernel_shape, pads[:rank], pads[rank:], strict=True)
        shape += [(size - 1) * step + kernel - sum(ends) for size, step, kernel, *ends in axes]
    result = np.zeros(shape, x.dtype)
    check_indices(indices, 0, result.size, "I")
    result.reshape(-1)[indices.reshape(-1)] = x.reshape(-1)
    return result


@computes("Col2Im")
def col2im(
    x: Array,
    image_shape: Array,
    block_shape: Array,
    *,
    dilations: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Array:
    sizes, block = integers(image_shape), integers(block_shape)
    rank = len(sizes)
    dilations, strides = dilations or [1] * rank, strides or [1] * rank
    pads = pads or [0] * 2 * rank
    if min(*block, *dilations, *strides) < 1 or min(pads) < 0:
        raise ValueError("block_shape, dilations and strides must be positive, and pads 0 or more")
    padded = [sum(parts) for parts in zip(sizes, pads[:rank], pads[rank:], strict=True)]
    axes = zip(padded, block, dilations, strides, strict=True)
    counts = [(size - gap * (taps - 1) - 1) // step + 1 for size, taps, gap, step in axes]
    if x.ndim != 3 or x.shape[1] % prod(block) or x.shape[2] != prod(counts) or min(counts) < 1:
        raise ValueError(f"input of shape {x.shape} does not hold {counts} blocks of {block}")
    columns = reshaped(widened(x), (len(x), x.shape[1] // prod(block), prod(block), *counts))
    image: Any = np.zeros((*columns.shape[:2], *padded), columns.dtype)
    for number, tap in enumerate(np.ndindex(*block)):
        starts = np.multiply(tap, dilations)
        places = map(slice, starts, starts + np.multiply(counts, strides), strides)
        image[(..., *places)] += columns[:, :, number]
    inside = map(slice, pads[:rank], np.add(pads[:rank], sizes))
    return np.asarray(image[(..., *inside)], x.dtype)
