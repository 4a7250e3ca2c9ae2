"""In NumPy: operators that only move elements. They copy wherever opsmith's do."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..wire import Array


def _pad(data: Array, mode: Any, pad_width: Sequence[int]) -> Array:
    padded: Array = np.pad(data, np.reshape(pad_width, (-1, 2)), mode)
    return padded


def _sequence_mask(data: Array, lengths: Array, use_sequence_length: bool) -> Array:
    result = data.copy()
    result[np.arange(len(data))[:, None] >= lengths] = 0
    return result


def _sequence_last(data: Array, lengths: Array, use_sequence_length: bool) -> Array:
    last: Array = data[lengths - 1, np.arange(len(lengths))]
    return last


def _sequence_reverse(data: Array, lengths: Array, use_sequence_length: bool) -> Array:
    steps = np.arange(len(data))[:, None]
    sources = np.where(steps < lengths, lengths - 1 - steps, steps)
    result: Array = data[sources, np.arange(len(lengths))]
    return result


def _index_add(a: Array, ind: Array, val: Array) -> Array:
    result = a.copy()
    np.add.at(result, tuple(ind), val)
    return result


def _index_update(a: Array, ind: Array, val: Array) -> Array:
    result = a.copy()
    result[tuple(ind)] = val
    return result


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "arange_like": lambda data, axis: np.arange(data.shape[axis]).astype(data.dtype),
    "batch_flatten": lambda data: data.reshape(len(data), -1),
    "broadcast_like": lambda lhs, rhs: np.broadcast_to(lhs, rhs.shape).copy(),
    "cast": lambda data, dtype: data.astype(dtype),
    "gather_nd": lambda data, indices: data[tuple(indices)],
    "index_add": _index_add,
    "index_update": _index_update,
    "npx.pad": _pad,
    "npx.reshape": lambda a, newshape: a.reshape(-1, *a.shape[2:]),
    "reshape_like": lambda lhs, rhs: lhs.reshape(rhs.shape),
    "sequence_last": _sequence_last,
    "sequence_mask": _sequence_mask,
    "sequence_reverse": _sequence_reverse,
    "shape_array": lambda data: np.array(data.shape, np.int64),
    "slice": lambda data, begin, end: data[tuple(map(slice, begin, end))].copy(),
    "slice_channel": lambda data, num_outputs: [a.copy() for a in np.split(data, num_outputs, 1)],
    "slice_like": lambda data, like: data[tuple(map(slice, like.shape))].copy(),
    "stop_gradient": np.ndarray.view,
}
