"""`sort`, `argsort` and `topk` for device arrays, and for NumPy arrays sent to a device."""

import math
from typing import Any

import numpy as np

from opsmith import npx
from opsmith._convert import DTYPE_ERRORS, to_builtin
from opsmith._typing import Array
from opsmith.devices._arrays import DeviceArray
from opsmith.devices._device import Device
from opsmith.devices._merge_sort import MAX_LENGTH, MergeSort, Results
from opsmith.devices._placement import (
    check_out,
    errors_of,
    fill_out,
    home_of,
    move,
    resolve,
    to_operand,
)

_RET_TYPS = ("indices", "value", "both", "mask")
_NUMBER_CODES = "bBhHiIlLqQefd"


def rank(
    operator: str,
    data: object,
    axis: object,
    k: object,
    ret_typ: object,
    is_ascend: bool,
    dtype: Any,
    device: object,
    out: Any,
) -> Any:
    """Run `sort`, `argsort` or `topk` on `device`. Results live where `data` does."""
    with errors_of(operator):
        array = to_operand(data, operator, "data")
        if array.dtype.char not in f"?{_NUMBER_CODES}":
            raise TypeError(f"data must hold bools, integers or real floats, got {array.dtype}")
        if not isinstance(ret_typ, str) or ret_typ not in _RET_TYPS:
            error = ValueError if isinstance(ret_typ, str) else TypeError
            raise error(f"ret_typ must be one of {_RET_TYPS}, got {ret_typ!r}")
        if not isinstance(is_ascend, int | np.integer | np.bool_) or is_ascend not in (0, 1):
            raise TypeError(f"is_ascend must be True or False, got {is_ascend!r}")
        along = _to_axis(operator, axis, array.ndim)
        n = int(array.size if along is None else array.shape[along])
        count = _to_count(operator, k, n) if operator == "topk" else n
        index_dtype = _to_index_dtype(dtype, n if ret_typ in ("indices", "both") else 0)

        shape: tuple[int, ...] = tuple(array.shape)
        if ret_typ != "mask":
            shape = (count,) if along is None else (*shape[:along], count, *shape[along + 1 :])
        home = home_of(array)
        if out is not None:
            first = index_dtype if ret_typ == "indices" else array.dtype
            check_out(operator, out, home, shape, first.newbyteorder("="))

        worker = resolve(device, array)
        if worker is None:
            on_host = npx.topk(move(array, None), along, count, ret_typ, is_ascend, index_dtype)
            results = list(on_host) if isinstance(on_host, tuple) else [on_host]
        else:
            results = _rank_on(worker, array, along, shape, count, ret_typ, is_ascend, index_dtype)
        results = [move(result, home) for result in results]

        # Last, so that `out` is untouched by any failure, and may overlap the data.
        if out is not None:
            fill_out(out, results[0], home)
            results[0] = out
        return tuple(results) if ret_typ == "both" else results[0]


def _rank_on(
    device: Device,
    array: Array | DeviceArray,
    axis: int | None,
    shape: tuple[int, ...],
    k: int,
    ret_typ: str,
    is_ascend: bool,
    index_dtype: np.dtype[Any],
) -> list[DeviceArray]:
    """Return packed results of `shape`."""
    dtype = array.dtype.newbyteorder("=")
    dtypes = {
        "values": dtype if ret_typ in ("value", "both") else None,
        "indices": index_dtype if ret_typ in ("indices", "both") else None,
        "mask": dtype if ret_typ == "mask" else None,
    }
    wanted = {name: kind for name, kind in dtypes.items() if kind is not None}
    if not math.prod(shape):
        return [device.empty(shape, kind) for kind in wanted.values()]

    n = int(array.size if axis is None else array.shape[axis])
    device.check_fits(int(array.size) * dtype.itemsize)
    if n > MAX_LENGTH:
        raise ValueError(f"a device sorts at most {MAX_LENGTH} elements a row, but got {n}")

    # The kernels want the axis last. The order of the other axes does not matter, so a swap, which
    # is its own inverse, will do.
    order = list(range(len(shape)))
    if axis is not None:
        order[axis], order[-1] = order[-1], order[axis]
    is_moved = axis is not None and math.prod(shape[axis + 1 :]) > 1
    row_shape = tuple(shape[position] for position in order) if is_moved else shape
    results = {name: device.empty(row_shape, kind) for name, kind in wanted.items()}
    data = move(array, device)
    data = device.packed(data.transpose(order) if is_moved else data)
    MergeSort(device, dtype).run(data, n, k, is_ascend, Results(**results))
    return [device.packed(r.transpose(order)) if is_moved else r for r in results.values()]


def _to_integer(operator: str, name: str, value: object) -> int:
    integer = to_builtin(value, operator, name)
    if type(integer) is not int:
        raise TypeError(f"{name} must be an integer, got {value!r}")
    return integer


def _to_axis(operator: str, value: object, ndim: int) -> int | None:
    if value is None:
        return None
    axis = _to_integer(operator, "axis", value)
    if not -ndim <= axis < ndim:
        raise np.exceptions.AxisError(axis, ndim, operator)
    return axis % ndim


def _to_count(operator: str, value: object, n: int) -> int:
    k = _to_integer(operator, "k", value)
    if k > n:
        raise ValueError(f"k is {k}, but the axis has only {n} elements")
    return n if k < 0 else k


def _to_index_dtype(value: Any, n: int) -> np.dtype[Any]:
    message = f"dtype must be an integer type, float16, float32 or float64, got {value!r}"
    try:
        dtype: np.dtype[Any] = np.dtype(np.int64 if value is None else value)
    except DTYPE_ERRORS as error:
        raise TypeError(message) from error
    if dtype.char not in _NUMBER_CODES:
        raise TypeError(message)
    largest = 2 ** (np.finfo(dtype).nmant + 1) if dtype.kind == "f" else np.iinfo(dtype).max
    if n - 1 > largest:
        raise ValueError(
            f"dtype {dtype} counts exactly only to {largest}, but the axis has {n} elements"
        )
    return dtype.newbyteorder("=")
