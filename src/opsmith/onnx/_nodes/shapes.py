"""Nodes that read a shape, or give a view of their input in another."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import accumulate
from math import prod
from operator import itemgetter
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.arguments import (
    PLANS,
    PLANS_PER_NODE,
    Ints,
    along,
    checked_axes,
    checked_axis,
    specialised,
)
from opsmith.onnx._nodes.memory import NATIVE_DTYPES, reshaped
from opsmith.onnx._running.registry import Function, builds, computes

_ALL = slice(None)
_MOST_AXES = 64
_OPEN_ENDS = (2**31 - 1, 2**63 - 1)  # ONNX Runtime reads these as "to the end" in either direction.


@computes("Identity")
def identity(x: Any) -> Any:
    return x


@builds("Shape")
def shape_of(node: Node, *, start: int = 0, end: int | None = None) -> Function:
    return lambda x: np.array(x.shape[start:end], np.int64)


@computes("Size")
def size_of(x: Array) -> Array:
    return np.array(x.size, np.int64)


@builds("Reshape", since=5)
def reshape(node: Node, *, allowzero: int = 0) -> Function:
    def specialise(shape: list[int]) -> Function:
        if shape and min(shape) < -1:
            raise ValueError(f"shape must hold no size under -1, got {shape}")
        if allowzero or 0 not in shape:
            return lambda x, _=None: (
                x.reshape(shape) if x.flags.c_contiguous else reshaped(x, shape)
            )

        @lru_cache(PLANS_PER_NODE)
        def filled(sizes: Ints) -> list[int]:
            if 0 in shape[len(sizes) :]:
                raise ValueError(f"shape {shape} copies an axis that data of shape {sizes} lacks")
            return [size or sizes[axis] for axis, size in enumerate(shape)]

        return lambda x, _=None: reshaped(x, filled(x.shape))

    return specialised(node, specialise)


@computes("Flatten")
def flatten(x: Array, *, axis: int = 1) -> Any:
    shape = x.shape
    if abs(axis) > len(shape):
        raise ValueError(f"axis {axis} is out of bounds for data of shape {shape}")
    return reshaped(x, (prod(shape[:axis]), prod(shape[axis:])))


@builds("Squeeze")
def squeeze(node: Node, *, axes: list[int] | None = None) -> Function:
    def specialise(axes: list[int] | None = axes) -> Function:
        named = tuple(axes) if axes else None
        return lambda x, _=None: x.squeeze(named)

    return specialised(node, specialise)


@builds("Unsqueeze")
def unsqueeze(node: Node, *, axes: Sequence[int] = ()) -> Function:
    def specialise(axes: Sequence[int] = axes) -> Function:
        index = _index_for_any_rank(axes, [None] * len(axes))
        if index is None:
            return lambda x, _=None: np.expand_dims(x, tuple(axes))
        return lambda x, _=None: x[index]

    return specialised(node, specialise)


@builds("Transpose")
def transpose(node: Node, *, perm: list[int] | None = None) -> Function:
    return lambda x: x.transpose(perm)


@builds("Expand")
def expand(node: Node) -> Function:
    def specialise(shape: list[int]) -> Function:
        if shape and min(shape) < 0:
            raise ValueError(f"shape must hold no negative size, got {shape}")
        wanted = tuple(shape)

        def expanded(x: Array, _: Any = None) -> Array:
            sizes, strides = _broadcast(x.shape, x.strides, wanted)
            if x.flags.c_contiguous and x.size and x.dtype in NATIVE_DTYPES:
                return np.ndarray(sizes, x.dtype, x, 0, strides)  # Far quicker than the next.
            return np.broadcast_to(x, sizes)

        return expanded

    return specialised(node, specialise)


@lru_cache(PLANS)
def _broadcast(shape: Ints, strides: Ints, wanted: Ints) -> tuple[Ints, Ints]:
    sizes = [1] * (len(shape) - len(wanted)) + list(wanted)
    steps = [0] * len(sizes)
    for axis in range(-len(shape), 0):
        if sizes[axis] in (1, shape[axis]):
            sizes[axis], steps[axis] = shape[axis], strides[axis]
        elif shape[axis] != 1:
            raise ValueError(f"data of shape {shape} does not broadcast with {list(wanted)}")
    return tuple(sizes), tuple(steps)


@builds("Slice")
def slice_(
    node: Node, *, starts: Sequence[int] = (), ends: Sequence[int] = (), axes: Any = None
) -> Function:
    def specialise(
        starts: Sequence[int] = starts,
        ends: Sequence[int] = ends,
        axes: Any = axes,
        steps: Any = None,
    ) -> Function:
        axes, steps = axes or range(len(starts)), steps or [1] * len(starts)
        if not len(starts) == len(ends) == len(axes) == len(steps):
            got = f"{starts}, {ends}, {list(axes)} and {steps}"
            raise ValueError(f"starts, ends, axes and steps must be equally long, got {got}")
        # The size of an axis matters only to a backward slice that may start before it.
        if all(step > 0 or start >= -1 for start, step in zip(starts, steps, strict=True)):
            slices = map(partial(python_slice, _OPEN_ENDS[-1]), starts, ends, steps)
            fixed = _index_for_any_rank(axes, list(slices))
            if fixed is not None:
                return lambda x, *_: x[fixed]

        def sliced(x: Array, *_: Any) -> Array:
            index = [_ALL] * x.ndim
            for axis, *bounds in zip(checked_axes(axes, x.ndim), starts, ends, steps, strict=True):
                index[axis] = python_slice(x.shape[axis], *bounds)
            return x[tuple(index)]

        return sliced

    return specialised(node, specialise)


def python_slice(size: int, start: int, end: int, step: int) -> slice:
    """Going backwards from before the first element, ONNX takes that element, and Python none."""
    return slice(max(start, -size), None if end in _OPEN_ENDS else end, step)


def _index_for_any_rank(axes: Sequence[int], entries: Sequence[Any]) -> tuple[Any, ...] | None:
    """Return an index with these entries at these axes, or None if that needs the rank."""
    if not axes:
        return (...,)
    first, last = min(axes), max(axes)
    length = -first if last < 0 else last + 1
    if first < 0 <= last or length > _MOST_AXES or len(set(axes)) < len(axes):
        return None
    index = [_ALL] * length
    for axis, entry in zip(axes, entries, strict=True):
        index[axis] = entry
    return (..., *index) if last < 0 else (*index, ...)


@builds("Split", since=2)
def split(
    node: Node, *, axis: int = 0, split: list[int] | None = None, num_outputs: int | None = None
) -> Function:
    count = len(node.outputs)
    if num_outputs not in (None, count):
        raise ValueError(f"num_outputs is {num_outputs}, but it has {count} outputs")

    def specialise(sizes: list[int] | None = split) -> Function:
        if sizes and len(sizes) != count:
            raise ValueError(f"split must hold a size for each of {count} outputs, got {sizes}")

        @lru_cache(PLANS_PER_NODE)
        def cutter(shape: Ints) -> Function:
            total = shape[checked_axis(axis, len(shape))]
            return itemgetter(*cuts(shape, axis, sizes or _even_sizes(total, count, num_outputs)))

        return lambda x, _=None: cutter(x.shape)(x)

    return specialised(node, specialise)


def _even_sizes(total: int, count: int, last_may_be_short: Any) -> list[int]:
    if total % count and not last_may_be_short:
        raise ValueError(f"an axis of {total} does not split into {count} equal parts")
    most = -(-total // count)
    return [most] * (count - 1) + [total - most * (count - 1)]


def cuts(shape: Ints, axis: int, sizes: list[int]) -> list[tuple[Any, ...]]:
    """Return the index of each piece."""
    axis = checked_axis(axis, len(shape))
    if sum(sizes) != shape[axis] or min(sizes, default=0) < 0:
        raise ValueError(f"an axis of {shape[axis]} does not split into the sizes {sizes}")
    ends = accumulate(sizes)
    return [along(axis, slice(end - size, end)) for size, end in zip(sizes, ends, strict=True)]
