"""Operators that rearrange blocks, as Dask's own functions do.

An operand that only lends its shape is never computed.
"""

import math
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from opsmith._core.aliases import Shape
from opsmith._core.python_call import PythonCall
from opsmith._dask.arguments import DaskArray, LazyCall, require_known
from opsmith._dask.arrays import is_dask_array
from opsmith.npx._shapes import ramp
from opsmith.npx._slices import region_of


def reshape(lazy: LazyCall) -> DaskArray:
    shape = _describe(lazy).shape
    return _reshaped(_first_operand(lazy), shape)


def broadcast_like(lazy: LazyCall) -> DaskArray:
    shape, array = _describe(lazy).shape, _first_operand(lazy)
    if not math.prod(shape):
        return da.zeros(shape, dtype=array.dtype)
    wanted = [
        kept if sum(kept) == size else "auto"
        for kept, size in zip(array.chunks, shape, strict=True)
    ]
    chunks = da.core.normalize_chunks(tuple(wanted), shape, dtype=array.dtype)
    return da.broadcast_to(array, shape, chunks)


def slice_by_bounds(lazy: LazyCall) -> DaskArray:
    _describe(lazy)
    array, bounds = _first_operand(lazy), (lazy.options[n] for n in ("begin", "end", "step"))
    return array[region_of(PythonCall(lazy.name), array, *bounds)]


def slice_like(lazy: LazyCall) -> DaskArray:
    shape = _describe(lazy).shape
    return _first_operand(lazy)[tuple(map(slice, shape))]


def shape_array(lazy: LazyCall) -> DaskArray:
    _describe(lazy)
    return da.from_array(np.array(lazy.operands["data"].shape, np.int64))


def arange_like(lazy: LazyCall) -> DaskArray:
    result, options = _describe(lazy), lazy.options
    values = partial(ramp, options["start"], options["step"], int(options["repeat"]), result.dtype)
    places = da.arange(math.prod(result.shape), dtype=np.int64)
    return _reshaped(places.map_blocks(values, meta=np.empty(0, result.dtype)), result.shape)


def _describe(lazy: LazyCall) -> Any:
    for name, array in lazy.operands.items():
        for axis in range(array.ndim):
            require_known(array, axis, lazy.name, name)
    return lazy.check()[0]


def _first_operand(lazy: LazyCall) -> DaskArray:
    """Return it as a Dask array with no empty chunks, which mislead Dask's own functions."""
    array = lazy.operands[lazy.record.operands[0]]
    dtype = array.dtype.newbyteorder("=")
    if not array.size:
        return da.zeros(array.shape, dtype=dtype)
    if not is_dask_array(array):
        return da.from_array(array.astype(dtype))
    return array.rechunk([tuple(filter(None, each)) for each in array.chunks]).astype(dtype)


def _reshaped(array: DaskArray, shape: Shape) -> DaskArray:
    if not array.size:
        return da.zeros(shape, dtype=array.dtype)
    # Dask can merge axes or split one, but not do both at once.
    return array if array.shape == shape else array.reshape(-1).reshape(shape)
