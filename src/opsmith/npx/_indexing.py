"""Selecting and marking by index."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opsmith._convert import DTYPE_ERRORS
from opsmith._shortcut import shortcut
from opsmith._typing import Array, DTypeLike, Operand
from opsmith._vjp import Backward, gradient_of
from opsmith.ffi import get_function

_pick: Callable[..., Array] = get_function("npx.pick")
_scatter: Callable[..., Array] = get_function("npx.scatter")
_one_hot: Callable[..., Array] = get_function("npx.one_hot")
_one_hot_of_values: Callable[..., Array] = get_function("npx.one_hot.values")
_embedding: Callable[..., Array] = get_function("npx.embedding")
_embedding_gradient: Callable[..., Array] = get_function("npx.embedding.gradient")


@shortcut(_pick)
def pick(
    data: Operand,
    index: Operand,
    axis: int = -1,
    mode: str = "clip",
    keepdims: bool = False,
    *,
    out: Array | None = None,
) -> Array:
    """Take one element from each row along `axis`. The result has the dtype of `data`.

    Args:
        data: The input, with n elements along `axis`.
        index: Shaped like `data` with `axis` removed or of size 1. Floats are truncated.
        axis: The axis to pick along.
        mode: What an index outside 0 to n - 1 does. `clip` takes the nearer end, so -1 picks the
            first element; `wrap` takes `index % n`; `raise` raises IndexError.
        keepdims: Keep `axis`, with size 1. For 1-D data it is always kept.
        out: An array to receive the result.

    >>> pick([[1, 2], [3, 4], [5, 6]], [0, 1, -1], mode="wrap")
    array([1, 4, 6])
    """
    return _pick(data, index, axis, mode, keepdims, out)


@gradient_of(pick, "data")
def _pick_rule(given: dict[str, Any], wanted: frozenset[str]) -> tuple[Array, Backward]:
    data, index, axis, mode = given["data"], given["index"], given["axis"], given["mode"]
    result = _pick(data, index, axis, mode, given["keepdims"], None)
    return result, lambda grad: {"data": _scatter(grad, index, data, axis, mode, None)}


@shortcut(_one_hot)
def one_hot(
    data: Operand,
    depth: int,
    on_value: float = 1.0,
    off_value: float = 0.0,
    dtype: DTypeLike = "float32",
    *,
    out: Array | None = None,
) -> Array:
    """Append an axis of size `depth`, with `on_value` at each index and `off_value` elsewhere.

    Args:
        data: The indices. Floats are truncated. One outside 0 to depth - 1 marks nothing.
        depth: The number of classes.
        on_value, off_value: Cast to `dtype`, which must have the range for them.
        dtype: Of the result.
        out: An array to receive the result.

    >>> one_hot([2, 0, -1], 3, dtype="int32")
    array([[0, 0, 1],
           [1, 0, 0],
           [0, 0, 0]], dtype=int32)
    """
    are_floats = type(on_value) is float and type(off_value) is float
    if are_floats and on_value == 1 and off_value == 0 and math.copysign(1, off_value) > 0:
        return _one_hot(data, depth, dtype, out)
    return _one_hot_of_values(data, depth, _cast_values(on_value, off_value, dtype), out)


def _cast_values(on_value: object, off_value: object, dtype: DTypeLike | None) -> Array:
    try:
        values = np.empty(2, "float32" if dtype is None else dtype)
    except DTYPE_ERRORS as error:
        raise TypeError(f"one_hot: dtype must name a dtype, got {dtype!r}") from error
    if values.ndim != 1 or values.dtype.kind not in "biuf" or values.itemsize > 8:
        raise TypeError(f"one_hot: dtype must be bool, an integer or a float, got {dtype!r}")
    for at, (name, value) in enumerate([("on_value", on_value), ("off_value", off_value)]):
        number = value
        if isinstance(value, np.generic | np.ndarray) and not value.ndim:
            number = value.tolist()
        if not isinstance(number, int | float):
            raise TypeError(f"one_hot: {name} must be a number, got {value!r}")
        try:
            with np.errstate(over="raise"):
                values[at] = int(number) if values.dtype.kind in "iu" else number
        except (ArithmeticError, ValueError) as error:
            raise ValueError(f"one_hot: {name} {value!r} does not fit {values.dtype}") from error
    return values


@shortcut(_embedding, ignored=("dtype", "sparse_grad"))
def embedding(
    data: Operand,
    weight: Operand,
    input_dim: int | None = None,
    output_dim: int | None = None,
    dtype: DTypeLike | None = None,
    sparse_grad: bool = False,
    *,
    mode: str = "clip",
    out: Array | None = None,
) -> Array:
    """Return `weight[data]`: a row of the table for each index, in the table's dtype.

    Args:
        data: The indices, of any shape. Floats are truncated.
        weight: The table, of shape `(input_dim, output_dim)`.
        input_dim, output_dim: Checked against the weight, if given.
        dtype, sparse_grad: Ignored; here for MXNet programs. The gradient is a dense array.
        mode: What an index outside the table does: `clip`, `wrap` or `raise`, as in `pick`.
        out: An array to receive the result.

    >>> embedding([1, 1, 0], [[1.0, 2.0], [3.0, 4.0]])
    array([[3., 4.],
           [3., 4.],
           [1., 2.]])
    """
    return _embedding(data, weight, input_dim, output_dim, mode, out)


@gradient_of(embedding, "weight")
def _embedding_rule(given: dict[str, Any], wanted: frozenset[str]) -> tuple[Array, Backward]:
    data, weight, mode = given["data"], given["weight"], given["mode"]
    result = _embedding(data, weight, given["input_dim"], given["output_dim"], mode, None)
    return result, lambda grad: {"weight": _embedding_gradient(grad, data, len(weight), mode, None)}
