"""Borders, around data whose memory order is kept. A negative width cuts, before any is made."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.arguments import (
    PLANS,
    Ints,
    along,
    checked_axes,
    chosen,
    hashable_integers,
    integers,
)
from opsmith.onnx._running.registry import Function, builds, computes

# What fills the two borders of the data that lies from `start` to `end`, where `after` more follow.
_SOURCES: dict[str, Callable[[int, int, int], tuple[slice | None, slice | None]]] = {
    "constant": lambda start, end, after: (None, None),
    "edge": lambda start, end, after: (slice(start, start + 1), slice(end - 1, end)),
    "reflect": lambda start, end, after: (
        slice(2 * start, start, -1),
        slice(end - 2, end - 2 - after if end - 2 >= after else None, -1),
    ),
    "wrap": lambda start, end, after: (slice(end - start, end), slice(start, start + after)),
}


@builds("Pad", since=2)
def pad_by_attributes(
    node: Node, *, pads: list[int], mode: str = "constant", value: float = 0.0
) -> Function:
    chosen("mode", mode, _SOURCES)
    return lambda x: padded(x, tuple(pads), None, mode, value)


@builds("Pad", since=11)
def pad(node: Node, *, mode: str = "constant") -> Function:
    chosen("mode", mode, _SOURCES)

    def by_inputs(x: Array, pads: Array, value: Any = None, axes: Any = None) -> Any:
        fill = value.reshape(()) if value is not None and value.size else None
        return padded(x, hashable_integers(pads), hashable_integers(axes), mode, fill)

    return by_inputs


@computes("CenterCropPad")
def center_crop_pad(x: Array, shape: Array, *, axes: list[int] | None = None) -> Any:
    named = checked_axes(axes or range(x.ndim), x.ndim)
    growth = [size - x.shape[axis] for axis, size in zip(named, integers(shape), strict=True)]
    before = [int(more / 2) for more in growth]
    after = [more - some for more, some in zip(growth, before, strict=True)]
    return padded(x, (*before, *after), tuple(named), "constant", None)


def padded(x: Array, pads: Ints | None, axes: Ints | None, mode: Any, value: Any) -> Any:
    kept, shape, inside, borders, widths = _plan(x.shape, pads, axes, mode)
    if widths:
        return np.pad(x[kept], widths, mode)
    if not borders:
        return x[kept]
    if value is None:
        value = "" if x.dtype.kind == "O" else 0
    result = np.empty_like(x, shape=shape)
    result[inside] = x[kept]
    for border, source in borders:
        result[border] = result[source] if source else value
    return result


class _Plan(NamedTuple):
    kept: tuple[Any, ...]  # An index into the data.
    shape: Ints
    inside: tuple[slice, ...]  # Where that goes.
    borders: list[tuple[Any, Any]]  # Indices into the result: a border, and its source or None.
    widths: list[tuple[int, int]] | None  # For `np.pad`, if a border needs the data several times.


@lru_cache(PLANS)
def _plan(sizes: Ints, pads: Ints, axes: Ints | None, mode: str) -> _Plan:
    rank = len(sizes)
    named = range(rank) if axes is None else checked_axes(axes, rank)
    if len(pads) != 2 * len(named):
        raise ValueError(f"pads must hold two widths for each of {len(named)} axes, got {pads}")
    kept, inside, widths = [slice(None)] * rank, [slice(None)] * rank, [(0, 0)] * rank
    shape, borders, repeats = list(sizes), [], False
    for axis, first, last in zip(named, pads, pads[len(named) :], strict=False):
        shape[axis] += first + last
        start, after = widths[axis] = max(first, 0), max(last, 0)
        count = shape[axis] - start - after
        if shape[axis] < 0 or (count < 0 and mode != "constant"):
            raise ValueError(f"pads {pads} cut more than axis {axis} holds, which is {sizes[axis]}")
        cut, end = start - first, start + max(count, 0)
        kept[axis], inside[axis] = slice(cut, cut + end - start), slice(start, end)
        repeats |= mode != "constant" and 0 < max(start, after) >= count
        sides = [slice(start), slice(shape[axis] - min(after, shape[axis]), None)]
        sources = _SOURCES[mode](start, end, after)
        for width, side, source in zip(widths[axis], sides, sources, strict=True):
            if width:
                borders.append((along(axis, side), source and along(axis, source)))
    return _Plan((*kept, ...), tuple(shape), tuple(inside), borders, widths if repeats else None)
