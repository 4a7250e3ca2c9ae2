"""A lazy call's arguments, and the checks that only Dask arrays need."""

import math
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from opsmith._core.aliases import Arguments
from opsmith._core.chunking import Layout
from opsmith._core.convert import to_array, to_builtin
from opsmith._core.declaration import Operator
from opsmith._core.described import Described
from opsmith._core.dispatch import is_cpu
from opsmith._core.stored import map_storage, storage_of
from opsmith._dask.arrays import is_dask_array

# A Dask or NumPy array. The sizes of a Dask array are NaN where its chunks are unknown.
AnyArray: TypeAlias = Any
DaskArray: TypeAlias = Any


class LazyCall:
    """An operator's arguments, as operands (arrays or prepared weights) and options."""

    def __init__(self, record: Operator, arguments: Arguments) -> None:
        self.record, self.name = record, record.name
        refuse_placement(self.name, arguments.pop("out", None), arguments.pop("device", None))
        weights = record.weights_in(arguments)
        self._given = {
            name: map_storage(partial(to_operand, operator=self.name, name=name), value)
            for name, value in arguments.items()
            if name in record.operands and value is not None and name not in weights
        } | weights
        self.operands = {name: storage_of(value) for name, value in self._given.items()}
        # The tasks read these later, by when the caller may have reused a list.
        self.options: Arguments = {
            name: value.copy() if isinstance(value, list | np.ndarray) else value
            for name, value in arguments.items()
            if name not in self._given
        }

    def check(self, unknown: int = 1) -> tuple[Any, Layout]:
        """Return the results as the operator describes them, and its layout.

        Each size that Dask does not know is taken to be `unknown`.
        """

        try:
            results = self._describe(unknown)
        except ValueError as error:
            if self._depends_on_unknown(error, unknown):
                names = [name for name, array in self.operands.items() if math.isnan(array.size)]
                remedy = " and ".join(f"{name}.compute_chunk_sizes()" for name in names)
                raise ValueError(
                    f"{error}. Some chunks are of unknown size, and {unknown} stands for their "
                    f"sum; if that is the cause, call {remedy} first"
                ) from None
            raise
        assert self.record.chunks
        return results, self.record.chunks(self.operands, self.options)

    def _describe(self, unknown: int) -> Any:
        def described(array: AnyArray) -> Described:
            sizes = (unknown if math.isnan(size) else size for size in array.shape)
            return Described(tuple(sizes), array.dtype)

        given = {name: map_storage(described, value) for name, value in self._given.items()}
        return self.record.describe(self.options | given)

    def _depends_on_unknown(self, error: ValueError, unknown: int) -> bool:
        try:
            self._describe(unknown + 1)
        except (IndexError, ValueError) as other:
            return type(error) is ValueError and str(other) != str(error)
        return True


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
    if not is_cpu(device):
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


def as_count(value: object, operator: str, name: str) -> int:
    """Return an integer option, or 0 for anything else, which the operator is left to refuse."""
    number = to_builtin(value, operator, name)
    return number if type(number) is int else 0
