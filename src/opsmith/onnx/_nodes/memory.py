"""The order of an array's axes in memory, and the copies that change it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.ffi import get_function
from opsmith.onnx._nodes.arguments import PLANS, Ints

NATIVE_DTYPES = frozenset(map(np.dtype, "?bhilqBHILQefd"))  # Those that packed functions take.
_FEW = 1024  # NumPy copies fewer elements than this sooner than we can set out to.
_CAN_REFUSE_COPIES = np.lib.NumpyVersion(np.__version__) >= "2.1.0"

_cast = get_function("runtime.cast")


def reshaped(x: Any, shape: Sequence[int]) -> Any:
    """Return a view if the strides allow one, and otherwise a vectorised, threaded copy."""
    if x.flags.c_contiguous or x.size < _FEW or not _CAN_REFUSE_COPIES:
        return x.reshape(shape)
    with suppress(ValueError):
        return x.reshape(shape, copy=False)
    return copied(x).reshape(shape)


def copied(x: Array) -> Any:
    """Return a new array in C order."""
    return _cast(x, x.dtype, None) if x.size >= _FEW and x.dtype in NATIVE_DTYPES else x.copy()


@lru_cache(PLANS)
def memory_order(shape: Ints, strides: Ints) -> tuple[Ints, Ints]:
    """Return the transposition that puts the axes in their order in memory, and its inverse.

    Axes that take no room keep their places.
    """
    order = list(range(len(shape)))
    places = [axis for axis in order if shape[axis] > 1 and strides[axis]]
    outermost_first = sorted(places, key=lambda axis: -abs(strides[axis]))
    for place, axis in zip(places, outermost_first, strict=True):
        order[place] = axis
    return tuple(order), tuple(map(order.index, range(len(shape))))


def in_memory_order(function: Callable[..., Array], x: Array, *options: Any) -> Array:
    """A packed function's result is in C order, so it gets the axes as they lie in memory."""
    if x.flags.c_contiguous:
        return function(x, *options)
    order, inverse = memory_order(x.shape, x.strides)
    return function(x.transpose(order), *options).transpose(inverse)


def widened(x: Any) -> Any:
    """Return floats of under 32 bits as float32, in which to sum them, and the rest as they are."""
    return x.astype(np.float32) if x.itemsize < 4 and x.dtype.kind not in "biu" else x
