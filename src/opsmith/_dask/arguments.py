"""Checks of a lazy call's arguments."""

import math
from typing import Any, TypeAlias

import numpy as np

from opsmith._convert import to_array, to_builtin
from opsmith._lazy import is_dask_array

# A Dask or NumPy array. The sizes of a Dask array are NaN where its chunks are unknown.
AnyArray: TypeAlias = Any
DaskArray: TypeAlias = Any


def to_operand(value: Any, operator: str, name: str) -> AnyArray:
    """Return a Dask array as it is, and anything else as a NumPy array."""
    if not is_dask_array(value):
        return to_array(value, operator, name)
    if isinstance(value._meta, np.ma.MaskedArray):
        raise TypeError(
            f"{operator}: {name} has masked blocks, and their mask would be ignored; "
            f"pass dask.array.ma.filled({name}, value) instead"
        )
    if not isinstance(value._meta, np.ndarray | np.generic):
        raise TypeError(
            f"{operator}: {name} has blocks of type {type(value._meta).__name__}; "
            f"make NumPy arrays of them with {name}.map_blocks"
        )
    return value


def refuse_placement(operator: str, out: object, device: object) -> None:
    """Raise for an `out` or a `device`, which a lazy call cannot honour."""
    if out is not None:
        raise TypeError(
            f"{operator}: out cannot go with a Dask array, whose result is lazy; "
            "leave it out, and call dask.array.store(result, out)"
        )
    if not (device is None or (isinstance(device, str) and device == "cpu")):
        raise ValueError(
            f"{operator}: device must be 'cpu' for a Dask array, got {device!r}; "
            "to use another, make the call on each block with dask.array.map_blocks"
        )


def require_known(array: AnyArray, axis: int, operator: str, name: str) -> None:
    if math.isnan(array.shape[axis]):
        raise ValueError(
            f"{operator}: {name} has chunks of unknown size on axis {axis}, and they are needed; "
            f"call {name}.compute_chunk_sizes() first"
        )


def to_axis(axis: object, array: AnyArray, operator: str, name: str) -> int:
    """Return an axis of `array`, counted from the first."""
    number = as_integer(axis, operator, "axis")
    if number is None:
        raise TypeError(f"{operator}: axis must be an integer, got {axis!r}")
    if not -array.ndim <= number < array.ndim:
        raise np.exceptions.AxisError(
            f"{operator}: axis {number} is out of bounds for {name} of shape {array.shape}"
        )
    return int(number % array.ndim)


def as_integer(value: object, operator: str, name: str) -> int | None:
    """Return an integer option, or None for anything else, which the operator is left to refuse."""
    number = to_builtin(value, operator, name)
    return number if type(number) is int else None


def is_set(flag: object, operator: str, name: str) -> bool:
    """Whether a flag is true. A bad one is not, and the operator is left to refuse it."""
    number = to_builtin(flag, operator, name)
    return isinstance(number, int) and number == 1
