"""Nodes that reduce, accumulate or rank along axes."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache, partial
from math import prod
from typing import Any, TypeAlias

import numpy as np

from opsmith._core.aliases import Array
from opsmith.ffi import get_function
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
from opsmith.onnx._nodes.memory import (
    NATIVE_DTYPES,
    copied,
    memory_order,
    reshaped,
    widened,
)
from opsmith.onnx._running.registry import Function, builds, computes

Axes: TypeAlias = tuple[int, ...]  # Distinct, and counted from the front.

_MANY = 64  # NumPy reduces fewer elements than this sooner than our kernels can set out to.
_SHORT_AXIS, _MANY_ROWS = 64, 1024
_WIDE_SLICE = 256  # In elements: enough to repay a call for each slice.

_pooling = get_function("npx.pooling")
_norm = get_function("npx.norm")
_topk = get_function("npx.topk")


def _by_runs(x: Array, axes: Axes, fold: Callable[[Array], Array]) -> Array:
    """Reduce each run of axes that are neighbours in memory, as the middle one of three axes."""
    order, back, views, shape = _runs(x.shape, x.strides, axes)
    x = x.transpose(order)
    for view in views:
        x = fold(reshaped(x, view))
    return x.reshape(shape).transpose(back)


@lru_cache(PLANS)
def _runs(sizes: Ints, strides: Ints, axes: Axes) -> tuple[Ints, Ints, list[Ints], Ints]:
    order, back = memory_order(sizes, strides)
    shape, end = [sizes[axis] for axis in order], len(sizes)
    views: list[Ints] = []
    while end:
        start = end
        while start and (order[start - 1] in axes or shape[start - 1] == 1):
            start -= 1
        if (count := prod(shape[start:end])) > 1:
            views.append((prod(shape[:start]), count, -1))
            shape[start:end] = [1] * (end - start)
        end = max(start - 1, 0)
    return order, back, views, tuple(shape)


def _pool(kind: str, x: Array) -> Any:
    if x.shape[2] == 1:
        x, layout = x.reshape(1, *x.shape[:2]), "NCW"
    else:
        layout = "NWC"
    return _pooling(x, None, None, None, kind, "valid", True, None, None, layout, None, None, None)


def _suits_kernels(x: Array) -> bool:
    return x.size >= _MANY and x.dtype.kind == "f"


def _count(x: Array, axes: Axes) -> int:
    return prod([x.shape[axis] for axis in axes])


# Each of these keeps the reduced axes, and may give a wider dtype than it was given.


def _sum(x: Array, axes: Axes) -> Any:
    if _suits_kernels(x):
        return _by_runs(x, axes, partial(_pool, "sum"))
    return np.add.reduce(x, axes, np.float64 if x.dtype.kind == "f" else None, keepdims=True)


def mean(x: Array, axes: Axes) -> Any:
    if _suits_kernels(x):
        return _by_runs(x, axes, partial(_pool, "avg"))
    count = _count(x, axes)
    if x.dtype.kind == "f":
        # No sum overflows in the wider type.
        wider = np.float64 if x.itemsize < 8 else np.longdouble
        return np.add.reduce(x, axes, wider, keepdims=True) / count
    total = _sum(x, axes)
    return (total - np.fmod(total, count)) // count  # Towards zero.


def _max(x: Array, axes: Axes) -> Any:
    if _suits_kernels(x):
        return _by_runs(x, axes, partial(_pool, "max"))
    return np.maximum.reduce(x, axes, keepdims=True, initial=None if x.size else _limits(x)[0])


def _min(x: Array, axes: Axes) -> Any:
    if _suits_kernels(x):
        return -_max(-x, axes)
    return np.minimum.reduce(x, axes, keepdims=True, initial=None if x.size else _limits(x)[1])


def _limits(x: Array) -> tuple[float, float]:
    if x.dtype.kind in "iu":
        return np.iinfo(x.dtype).min, np.iinfo(x.dtype).max
    return (False, True) if x.dtype == bool else (-np.inf, np.inf)


def _length(order: int, x: Array, axes: Axes) -> Any:
    if _count(x, axes) == 1:
        return np.abs(x)
    if order == 1 and x.dtype.kind != "f":
        return _sum(np.abs(x), axes)
    if x.size < _MANY or x.dtype.kind != "f":
        return _norm(x if x.dtype.kind == "f" else x.astype(float), order, axes, None, True, None)
    return _by_runs(x, axes, lambda run: _norm(run, order, 1, None, True, None))


def _log_sum_exp(x: Array, axes: Axes) -> Any:
    x = x if x.dtype.kind == "f" else x.astype(float)
    largest = _max(x, axes)
    shift = np.where(np.isfinite(largest), largest, 0)
    return np.log(_sum(np.exp(x - shift), axes)) + shift


_REDUCERS: dict[str, Callable[[Array, Axes], Any]] = {
    "ReduceL1": partial(_length, 1),
    "ReduceL2": partial(_length, 2),
    "ReduceLogSum": lambda x, axes: np.log(_sum(x, axes)),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": _max,
    "ReduceMean": mean,
    "ReduceMin": _min,
    "ReduceProd": lambda x, axes: np.multiply.reduce(x, axes, keepdims=True),
    "ReduceSum": _sum,
    "ReduceSumSquare": lambda x, axes: _sum(x * x, axes),
}


@builds(*_REDUCERS)
def reduce(
    node: Node, *, axes: list[int] | None = None, keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Function:
    reducer = _REDUCERS[node.op]

    def specialise(axes: list[int] | None = axes) -> Function:
        @lru_cache(PLANS_PER_NODE)
        def axes_for(rank: int) -> Axes:
            if axes:
                return tuple(checked_axes(axes, rank))
            return () if noop_with_empty_axes else tuple(range(rank))

        def reduced(x: Array, _: Any = None) -> Any:
            named = axes_for(x.ndim)
            result = reducer(widened(x), named).astype(x.dtype, copy=False)
            return result if keepdims else result.squeeze(named)

        return reduced

    return specialised(node, specialise)


@builds("ArgMax", "ArgMin")
def arg_extreme(
    node: Node, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Function:
    find = partial(_first_extreme, node.op == "ArgMax")

    def position(x: Array) -> Any:
        place = checked_axis(axis, x.ndim)
        if select_last_index:
            found = x.shape[place] - 1 - find(np.flip(x, place), place)
        else:
            found = find(x, place)
        return found if keepdims else found.squeeze(place)

    return position


def _first_extreme(is_max: bool, x: Array, axis: int) -> Any:
    count = x.shape[axis]
    if 0 < count <= _SHORT_AXIS and x.size >= count * _MANY_ROWS:
        # NumPy is slow to start on a row, so the classes of many pixels go plane by plane.
        planes = copied(np.moveaxis(x, axis, 0)).reshape(count, -1)
        best = planes.max(0) if is_max else planes.min(0)
        ranks = (planes == best) * np.arange(count, 0, -1, dtype=np.uint8)[:, None]
        if (highest := ranks.max(0)).all():  # A NaN equals nothing.
            shape = (*x.shape[:axis], 1, *x.shape[axis + 1 :])
            return (count - highest).astype(np.int64).reshape(shape)
    return x.argmax(axis, keepdims=True) if is_max else x.argmin(axis, keepdims=True)


@builds("Hardmax")
def hardmax(node: Node, *, axis: int | None = None) -> Function:
    flattens = node.version < 13
    named = (1 if flattens else -1) if axis is None else axis

    def marked(x: Array) -> Array:
        place = checked_axis(named, x.ndim)
        if x.size == 0:
            return x
        rows = x.reshape(*x.shape[:place], -1) if flattens else x
        result = np.zeros_like(rows)
        np.put_along_axis(result, rows.argmax(place, keepdims=True), 1, place)
        return result.reshape(x.shape)

    return marked


@builds("TopK")
def top_k(
    node: Node, *, axis: int = -1, k: int | None = None, largest: int = 1, sorted: int = 1
) -> Function:
    def best(x: Array, wanted: Any = None) -> Any:
        count = k if wanted is None else wanted.item()
        if count is None or count < 0:
            raise ValueError(f"k must be 0 or more, got {count}")
        if x.dtype in NATIVE_DTYPES:
            return tuple(_topk(x, axis, count, "both", not largest, None, None))
        values, indices = best(x.astype(np.float32), wanted)
        return values.astype(x.dtype), indices

    return best


@builds("CumSum", "CumProd")
def cumulative(node: Node, *, exclusive: int = 0, reverse: int = 0) -> Function:
    combine = np.add if node.op == "CumSum" else np.multiply

    def accumulated(x: Array, axis: Array) -> Array:
        place = checked_axis(axis.item(), x.ndim)
        terms = widened(x)
        result = target = np.empty_like(terms)
        if reverse:
            terms, target = np.flip(terms, place), np.flip(target, place)
        if exclusive:
            target[along(place, slice(1))] = combine.identity
            terms, target = terms[along(place, slice(-1))], target[along(place, slice(1, None))]
        _accumulate(combine, terms, place, target)
        return np.asarray(result, x.dtype)

    return accumulated


def _accumulate(combine: np.ufunc, terms: Array, axis: int, target: Array) -> None:
    count = terms.shape[axis]
    if not count or terms.size < count * _WIDE_SLICE or abs(terms.strides[axis]) == terms.itemsize:
        combine.accumulate(terms, axis, terms.dtype, target)
        return
    # NumPy would walk down one column at a time.
    slices, totals = np.moveaxis(terms, axis, 0), np.moveaxis(target, axis, 0)
    totals[0] = slices[0]
    for step in range(1, count):
        combine(totals[step - 1], slices[step], totals[step])


@computes("LogCumSumExp")
def log_cum_sum_exp(x: Array, *, axis: int = 0) -> Array:
    return np.logaddexp.accumulate(x.astype(float), checked_axis(axis, x.ndim)).astype(x.dtype)


@computes("Det")
def determinant(x: Array) -> Array:
    return np.asarray(np.linalg.det(x.astype(float)), x.dtype)
