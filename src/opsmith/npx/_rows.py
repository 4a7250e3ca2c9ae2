"""Reading and adding to rows: the parts of an array that indices into its first axes pick."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from opsmith._core.aliases import Array, Shape
from opsmith._core.dtypes import kind_of
from opsmith.ffi import get_function

_look_up: Callable[..., Array] = get_function("npx.embedding")
_sum_by_row: Callable[..., Array] = get_function("npx.embedding.gradient")

# With this many elements for each index, sorting the indices is cheaper than a pass over them all.
_SPARSE = 32


def table_shape(shape: Shape, depth: int) -> tuple[int, int]:
    """Return the number of rows that the first `depth` axes span, and the elements in each."""
    return math.prod(shape[:depth]), math.prod(shape[depth:])


def row_numbers(index: Sequence[Array], shape: Shape) -> Array:
    """Turn an array of valid indices for each of the first axes into one vector."""
    numbers = index[0]
    for along, size in zip(index[1:], shape[1:], strict=False):
        numbers = numbers * size + along
    return numbers.ravel()


def take_rows(data: Array, index: Sequence[Array], target: Array) -> None:
    """Set a contiguous `target` to `data[index]`."""
    if not target.size:
        return
    is_table = (data.ndim, len(index)) == (2, 1)
    if not (is_table or data.flags.c_contiguous):  # It may be far too large to copy.
        target[...] = data[tuple(index)]
        return
    table = data.reshape(table_shape(data.shape, len(index)))
    rows = target.reshape(-1, table.shape[1])
    _look_up(row_numbers(index, data.shape), table, None, None, "clip", rows)


def add_rows(table: Array, numbers: Array, values: Array) -> None:
    """Add a row of `values` to each numbered row of a matrix, which may come many times."""
    if kind_of(table.dtype) != "f":
        np.add.at(table, numbers, values)
    elif _SPARSE * len(numbers) < table.size:
        touched, among = np.unique(numbers, return_inverse=True)
        table[touched] += _sum_by_row(values, among, len(touched), "clip", None)
    else:
        table += _sum_by_row(values, numbers, len(table), "clip", None)


def scatter_rows(grad: Array, index: Sequence[Array], shape: Shape) -> Array:
    """Return the gradient of `take_rows`, for data of this shape."""
    numbers, (count, width) = row_numbers(index, shape), table_shape(shape, len(index))
    rows = grad.reshape(len(numbers), width)
    return _sum_by_row(rows, numbers, count, "clip", None).reshape(shape)
