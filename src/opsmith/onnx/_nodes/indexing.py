"""Nodes that read or write the elements that indices or conditions pick."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.ffi import get_function
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.arguments import along, as_many_as_named, checked_axis, chosen
from opsmith.onnx._nodes.memory import NATIVE_DTYPES, copied
from opsmith.onnx._running.registry import Function, builds, computes

_MANY = 1024  # NumPy's general indexing is the quicker for fewer elements than this.
_SPARSE = 16  # A scatter is sparse if its data has this many elements for each update.

_embedding = get_function("npx.embedding")
_pick = get_function("npx.pick")


@builds("Gather")
def gather(node: Node, *, axis: int = 0) -> Function:
    def gathered(x: Any, indices: Any) -> Any:
        place = checked_axis(axis, x.ndim)
        if not isinstance(x, np.ndarray):
            if place:
                raise ValueError(f"a prepared weight is indexed on axis 0, got {axis}")
            return _rows(x, indices)
        if indices.ndim == 0:
            return x[along(place, indices.item())]
        if place == 0 and x.ndim == 2 and x.dtype in NATIVE_DTYPES:
            return _rows(x, indices)
        # `take` is quicker, but would first copy the whole of a strided array.
        return x.take(indices, place) if x.flags.c_contiguous else x[along(place, indices)]

    table, position = node.constant(0), node.constant(1)
    if table is None and position is not None and position.ndim == 0 and 0 <= axis < 64:
        index = along(axis, position.item())
        return lambda x, _: x[index]
    return gathered


def _rows(table: Any, indices: Array) -> Any:
    try:
        return _embedding(indices, table, None, None, "raise", None)
    except IndexError:
        check_indices(indices, -table.shape[0], table.shape[0])
        return _embedding(indices, table, None, None, "wrap", None)


def check_indices(indices: Array, lowest: int, end: int, name: str = "indices") -> None:
    outside = (indices < lowest) | (indices >= end)
    if outside.any():
        raise IndexError(f"{name} must be in [{lowest}, {end}), got {indices[outside][0]}")


@computes("GatherElements")
def gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Any:
    place = checked_axis(axis, x.ndim)
    before, after = x.shape[:place], x.shape[place + 1 :]
    is_whole = indices.ndim == x.ndim and indices.shape == (*before, indices.shape[place], *after)
    if is_whole and indices.size >= _MANY and x.dtype in NATIVE_DTYPES:
        # Each index gets a view of its own row. Negative and bad ones are left to NumPy.
        shape = (*before, indices.shape[place], *x.shape[place:])
        rows = np.broadcast_to(np.expand_dims(x, place), shape)
        with suppress(IndexError):
            return _pick(rows, indices, place + 1, "raise", False, None)
    return x[_element_index(x, indices, axis)]


def _element_index(x: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    if indices.ndim != x.ndim:
        raise ValueError(f"indices must have {x.ndim} axes, as data has, got shape {indices.shape}")
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[checked_axis(axis, x.ndim)] = indices
    return tuple(index)


@computes("GatherND")
def gather_nd(x: Array, indices: Array, *, batch_dims: int = 0) -> Any:
    if not 0 <= batch_dims < indices.ndim or x.shape[:batch_dims] != indices.shape[:batch_dims]:
        got = f"shapes {x.shape} and {indices.shape}"
        raise ValueError(f"data and indices must share {batch_dims} batch axes, got {got}")
    batches = np.indices(indices.shape[:-1], sparse=True)[:batch_dims] if batch_dims else ()
    return x[None][(*_tuple_index(indices, batches), ...)]


def _tuple_index(indices: Array, batches: tuple[Array, ...] = ()) -> tuple[Any, ...]:
    """Return an index into `data[None]`, whose new axis serves tuples of no coordinates."""
    coordinates = [indices[..., axis] for axis in range(indices.shape[-1])]
    return (0 if coordinates else np.zeros(indices.shape[:-1], np.intp), *batches, *coordinates)


def _assign(target: Array, index: Any, updates: Array) -> None:
    target[index] = updates


def _combine(function: np.ufunc, target: Array, index: Any, updates: Array) -> None:
    """`target` is in C order. NumPy has a quick loop only for vectors."""
    if updates.size >= max(_MANY, target.size // _SPARSE):
        places = np.arange(target.size).reshape(target.shape)[index]
        target, index, updates = target.reshape(-1), places.ravel(), updates.ravel()
    function.at(target, index, updates)


def _average(target: Array, index: Any, updates: Array) -> None:
    """The old value counts as one term. The sums are wide enough not to overflow."""
    is_whole = target.dtype.kind in "iu"
    sums = target.astype(object if is_whole else np.longdouble)
    counts = np.ones_like(sums)
    np.add.at(sums, index, updates.astype(sums.dtype))
    np.add.at(counts, index, 1)
    target[...] = sums // counts if is_whole else sums / counts


_REDUCTIONS: dict[str, Any] = {
    "none": _assign,
    "add": partial(_combine, np.add),
    "mul": partial(_combine, np.multiply),
    "max": partial(_combine, np.maximum),
    "min": partial(_combine, np.minimum),
    "mean": _average,
}


@builds("Scatter", "ScatterElements")
def scatter_elements(node: Node, *, axis: int = 0, reduction: str = "none") -> Function:
    update = chosen("reduction", reduction, _REDUCTIONS)

    def scattered(x: Array, indices: Array, updates: Array) -> Any:
        _check_updates(updates, indices.shape)
        result = copied(x)
        update(result, _element_index(x, indices, axis), updates)
        return result

    return scattered


@builds("ScatterND")
def scatter_nd(node: Node, *, reduction: str = "none") -> Function:
    update = chosen("reduction", reduction, _REDUCTIONS)

    def scattered(x: Array, indices: Array, updates: Array) -> Any:
        _check_updates(updates, indices.shape[:-1] + x.shape[indices.shape[-1] :])
        result = copied(np.asarray(x))
        update(result[None], _tuple_index(indices), updates)
        return result

    return scattered


def _check_updates(updates: Array, shape: tuple[int, ...]) -> None:
    if updates.shape != shape:
        raise ValueError(f"updates must have shape {shape}, got {updates.shape}")


@computes("TensorScatter")
def tensor_scatter(
    cache: Array, update: Array, starts: Any = None, *, axis: int = -2, mode: str = "linear"
) -> Any:
    axis = checked_axis(axis, cache.ndim)
    room, length = cache.shape[axis], update.shape[axis]
    if axis == 0 or length > room:
        raise ValueError(f"axis {axis} of {cache.shape} cannot take an update of {update.shape}")
    _check_updates(update, (*cache.shape[:axis], length, *cache.shape[axis + 1 :]))
    starts = np.zeros(len(cache), np.int64) if starts is None else starts
    if not chosen("mode", mode, {"linear": False, "circular": True}):
        check_indices(starts, 0, room - length + 1, "write_indices")
    result = copied(cache)
    for target, source, start in zip(result, update, starts, strict=True):
        target[along(axis - 1, (start + np.arange(length)) % room)] = source
    return result


@computes("NonZero")
def non_zero(x: Array) -> Array:
    if x.ndim == 0:
        return np.empty((0, int(bool(x))), np.int64)
    return np.array(x.nonzero(), np.int64)


@computes("Compress")
def compress(x: Array, condition: Array, *, axis: int | None = None) -> Array:
    return np.compress(condition, x, axis)


@computes("OneHot")
def one_hot(indices: Array, depth: Array, values: Array, *, axis: int = -1) -> Array:
    count, axis = int(depth.item()), checked_axis(axis, indices.ndim + 1)
    if count < 1 or values.shape != (2,):
        got = f"{count} and shape {values.shape}"
        raise ValueError(f"depth must be positive, and values must hold two elements, got {got}")
    hot = np.expand_dims(indices.astype(np.int64), axis)
    classes = np.arange(count).reshape(-1, *[1] * (indices.ndim - axis))
    return np.where(np.where(hot < 0, hot + count, hot) == classes, values[1:], values[:1])


@computes("ReverseSequence")
def reverse_sequence(x: Array, lengths: Array, *, batch_axis: int = 1, time_axis: int = 0) -> Any:
    if {batch_axis, time_axis} != {0, 1}:
        raise ValueError(f"its axes must be 0 and 1, got {batch_axis} and {time_axis}")
    check_indices(lengths, 0, x.shape[time_axis] + 1, "sequence_lens")
    result = copied(x)
    sequences = result.swapaxes(0, batch_axis)
    for sequence, length in zip(sequences, lengths, strict=True):
        sequence[:length] = sequence[:length][::-1]
    return result


@builds("Unique")
def unique(node: Node, *, axis: int | None = None, sorted: int = 1) -> Function:
    def distinct(x: Array) -> tuple[Array, ...]:
        keys = x.astype(str) if x.dtype == object else x
        _, firsts, inverse, counts = np.unique(keys, True, True, True, axis)
        inverse = inverse.reshape(-1)
        if not sorted:
            order = firsts.argsort()
            firsts, inverse, counts = firsts[order], order.argsort()[inverse], counts[order]
        return np.take(x, firsts, axis), firsts, inverse, counts

    return as_many_as_named(node, distinct)
