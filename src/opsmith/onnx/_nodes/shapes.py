"""Nodes that read a shape, or give a view of their input in another."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from math import prod
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.arguments import (
    along,
    as_many_as_named,
    checked_axes,
    checked_axis,
    specialised,
)
from opsmith.onnx._nodes.memory import reshaped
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
            return lambda x, _=None: reshaped(x, shape)

        def keeping_sizes(x: Array, _: Any = None) -> Any:
            sizes = x.shape
            if 0 in shape[len(sizes) :]:
                raise ValueError(f"shape {shape} copies an axis that data of shape {sizes} lacks")
            return reshaped(x, [size or sizes[axis] for axis, size in enumerate(shape)])

        return keeping_sizes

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
        def expanded(x: Array, _: Any = None) -> Array:
            sizes = [1] * (x.ndim - len(shape)) + shape
            for axis, size in enumerate(x.shape, len(sizes) - x.ndim):
                if sizes[axis] == 1:
                    sizes[axis] = size
                elif size not in (1, sizes[axis]):
                    raise ValueError(f"data of shape {x.shape} does not broadcast with {shape}")
            if prod(sizes) == x.size > 0 and min(sizes, default=1) > 0:
                return x.reshape(sizes)
            return np.broadcast_to(x, sizes)

        return expanded

    return specialised(node, specialise)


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
        if not steps or min(steps) > 0:
            fixed = _index_for_any_rank(axes, list(map(slice, starts, ends, steps)))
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

        def parts(x: Array, _: Any = None) -> tuple[Array, ...]:
            if sizes:
                return tuple(pieces(x, axis, sizes))
            total = x.shape[checked_axis(axis, x.ndim)]
            if total % count and not num_outputs:
                raise ValueError(f"an axis of {total} does not split into {count} equal parts")
            most = -(-total // count)
            return tuple(pieces(x, axis, [most] * (count - 1) + [total - most * (count - 1)]))

        return parts

    return as_many_as_named(node, specialised(node, specialise))


def pieces(x: Array, axis: int, sizes: list[int]) -> list[Array]:
    axis = checked_axis(axis, x.ndim)
    if sum(sizes) != x.shape[axis] or min(sizes, default=0) < 0:
        raise ValueError(f"an axis of {x.shape[axis]} does not split into the sizes {sizes}")
    ends = accumulate(sizes)
    return [x[along(axis, slice(end - size, end))] for size, end in zip(sizes, ends, strict=True)]
