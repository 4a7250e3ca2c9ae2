"""Reading and writing at indices into several axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith._core.aliases import Arguments, Array, Operand, Shape
from opsmith._core.chunking import Layout, only
from opsmith._core.declaration import Forward, Gradient, Op, Wanted, operator
from opsmith._core.dtypes import as_floats, kind_of, promote, working_dtype
from opsmith._core.python_call import PythonCall
from opsmith.npx._rows import add_rows, row_numbers, scatter_rows, table_shape, take_rows
from opsmith.npx._shapes import sum_to_shape

__all__ = ["gather_nd", "index_add", "index_update"]


def _read_index(
    call: PythonCall, indices: Array, name: str, shape: Shape, *, wraps: bool = False
) -> list[Array]:
    """Return each row of `indices` as positions within its axis. With `wraps`, -1 is the last."""
    index = []
    for axis, row in enumerate(np.atleast_2d(indices)):
        size = shape[axis]
        along, lowest, highest = call.whole_numbers(row, name)
        for extreme in (lowest, highest) if along.size else ():
            if not -size * wraps <= extreme < size:
                message = f"index {extreme} is out of bounds for axis {axis} of size {size}"
                call.refuse(f"{message}, in {name}", IndexError)
        index.append(np.where(along < 0, along + size, along) if lowest < 0 else along)
    return index


def _gather_rule(op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
    result, shape, call = op(**arguments), arguments["data"].shape, PythonCall("gather_nd")
    indices = call.array(arguments["indices"], "indices")
    index = _read_index(call, indices, "indices", shape, wraps=True)
    return result, lambda grad: {"data": scatter_rows(grad, index, shape)}


def _gather_chunks(operands: Arguments, options: Arguments) -> Layout:
    data, indices = operands["data"], operands["indices"]
    listed = [f"place {axis}" for axis in range(1, indices.ndim)]
    # A depth that Dask does not know is refused later, with the remedy.
    rest = [axis for axis in range(data.ndim) if axis >= indices.shape[0]]
    return Layout({"data": only(data, *rest), "indices": [None, *listed]}, [[*listed, *rest]])


@operator(gradient=Gradient(_gather_rule, ("data",)), chunks=_gather_chunks)
def gather_nd(data: Operand, indices: Operand, *, out: Array | None = None) -> Array:
    """Return `data[tuple(indices)]`.

    Args:
        data: The input, whose dtype the result has.
        indices: Of shape `(M, ...)`: the indices into each of the first M axes of `data`. Floats
            are truncated. -1 is the last element, and one beyond its axis raises IndexError.
        out: An array to receive the result.

    >>> gather_nd([[0, 1], [2, 3]], [[1, 1, 0], [0, 1, 0]])
    array([2, 3, 0])
    """
    call = PythonCall("gather_nd")
    array, given = call.array(data, "data"), call.indices(indices, "indices")
    if given.ndim < 2 or not 0 < given.shape[0] <= array.ndim:
        call.refuse(
            f"indices must have two axes or more, the first of size 1 to {array.ndim} for data of "
            f"shape {array.shape}; got shape {given.shape}"
        )

    def write(target: Array) -> None:
        take_rows(array, _read_index(call, given, "indices", array.shape, wraps=True), target)

    return call.fill(given.shape[1:] + array.shape[given.shape[0] :], array.dtype, out, write)


class _Update:
    """The checked operands of `index_add` or `index_update`."""

    def __init__(self, operator: str, a: Operand, ind: Operand, val: Operand) -> None:
        self.call = call = PythonCall(operator)
        self.a, self.ind = call.array(a, "a"), call.indices(ind, "ind")
        self.val = call.array(val, "val")
        self.depth, count = (1, 1, *self.ind.shape)[-2:]
        if self.ind.ndim > 2 or not 0 < self.depth <= self.a.ndim:
            call.refuse(
                f"ind must have shape (M, N), with M from 1 to the rank of a, "
                f"got shapes {self.ind.shape} and {self.a.shape}"
            )
        self.rows_shape = (count, *self.a.shape[self.depth :])
        pairs = zip(self.val.shape[::-1], self.rows_shape[::-1], strict=False)
        if self.val.ndim > len(self.rows_shape) or any(n not in (1, m) for n, m in pairs):
            call.refuse(f"val must broadcast to shape {self.rows_shape}, got {self.val.shape}")
        is_plain_number = not self.val.ndim and kind_of(self.a.dtype) == "f"
        widens = kind_of(self.val.dtype) == "f" and not is_plain_number
        self.dtype = promote(self.a.dtype, self.val.dtype) if widens else self.a.dtype

    def read_numbers(self) -> Array:
        return row_numbers(_read_index(self.call, self.ind, "ind", self.a.shape), self.a.shape)

    def read_values(self, dtype: np.dtype[Any]) -> Array:
        """Return a row for each position."""
        values = self.val if self.val.dtype == dtype else as_floats(self.val, dtype)
        if kind_of(dtype) != "f" and (lost := self.val[values != self.val]).size:
            self.call.refuse(f"val holds {lost[0]}, which does not fit a's dtype {dtype}")
        return np.broadcast_to(values, self.rows_shape).reshape(table_shape(self.rows_shape, 1))

    def copy_a(self, dtype: np.dtype[Any]) -> Array:
        """Return a contiguous copy, for the update to be made in."""
        result = as_floats(self.a, dtype)
        return result.copy() if result is self.a else result

    def as_table(self, array: Array) -> Array:
        """Return a view of a contiguous array that is shaped like `a`."""
        return array.reshape(table_shape(array.shape, self.depth))


def _update_rule(op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
    result = op(**arguments)
    update = _Update(op.__name__, arguments["a"], arguments["ind"], arguments["val"])
    numbers, replaces = update.read_numbers(), op is index_update

    def backward(grad: Array) -> dict[str, Array]:
        gradients = {}
        if "a" in wanted:
            gradients["a"] = grad.copy()
            if replaces:
                update.as_table(gradients["a"])[numbers] = 0
        if "val" in wanted:
            rows = update.as_table(grad)[numbers]
            if replaces:
                rows[_find_overwritten(numbers, len(update.as_table(grad)))] = 0
            gradients["val"] = sum_to_shape(rows.reshape(update.rows_shape), update.val.shape)
        return gradients

    return result, backward


def _find_overwritten(numbers: Array, count: int) -> Array:
    turns, last = np.arange(len(numbers)), np.empty(count, np.int64)
    last[numbers] = turns
    overwritten: Array = last[numbers] != turns
    return overwritten


def _update_chunks(operands: Arguments, options: Arguments) -> Layout:
    a, val = operands["a"], operands["val"]
    depth = (1, 1, *operands["ind"].shape)[-2]
    rest = [axis for axis in range(a.ndim) if axis >= depth]
    of_rows = [None] * val.ndim + rest
    inputs = {"a": only(a, *rest), "val": of_rows[len(rest) :]}
    return Layout(inputs, [inputs["a"]], broadcast=("val",))


@operator(gradient=Gradient(_update_rule, ("a", "val")), chunks=_update_chunks)
def index_add(a: Operand, ind: Operand, val: Operand, *, out: Array | None = None) -> Array:
    """Return a copy of `a` with `val` added at some positions, once for each time that one comes.

    Args:
        a: The input. The result has its dtype, unless `val` holds wider floats.
        ind: Of shape `(M, N)`: N positions in the first M axes of `a`. A vector or a number is
            taken as one row. Floats are truncated. An index outside its axis raises IndexError,
            and so does a negative one.
        val: It broadcasts to `(N, *a.shape[M:])`. A single number never widens floats.
        out: An array to receive the result.

    >>> index_add([10, 20, 30], [[0, 2, 0]], [1, 2, 3])
    array([14, 20, 32])
    """
    update = _Update("index_add", a, ind, val)

    def compute() -> Array:
        dtype = working_dtype(update.dtype) if kind_of(update.dtype) == "f" else update.dtype
        result = update.copy_a(dtype)
        add_rows(update.as_table(result), update.read_numbers(), update.read_values(dtype))
        return result

    return update.call.result(update.a.shape, update.dtype, out, compute)


@operator(gradient=Gradient(_update_rule, ("a", "val")), chunks=_update_chunks)
def index_update(a: Operand, ind: Operand, val: Operand, *, out: Array | None = None) -> Array:
    """Return a copy of `a` with `val` at some positions. Of repeated ones, the last counts.

    The arguments are those of `index_add`.

    >>> index_update([10, 20, 30], [[0, 2, 0]], [1, 2, 3])
    array([ 3, 20,  2])
    """
    update = _Update("index_update", a, ind, val)

    def compute() -> Array:
        result = update.copy_a(update.dtype)
        update.as_table(result)[update.read_numbers()] = update.read_values(update.dtype)
        return result

    return update.call.result(update.a.shape, update.dtype, out, compute)
