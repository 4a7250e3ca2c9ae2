"""Softmax and its logarithm."""

from __future__ import annotations

from collections.abc import Callable

from opsmith._shortcut import shortcut
from opsmith._typing import Array, DTypeLike, Operand
from opsmith.ffi import get_function

_softmax: Callable[..., Array] = get_function("npx.softmax")
_log_softmax: Callable[..., Array] = get_function("npx.log_softmax")


@shortcut(_softmax)
def softmax(
    data: Operand,
    axis: int | None = -1,
    length: Operand | None = None,
    temperature: float | None = None,
    use_length: bool = False,
    dtype: DTypeLike | None = None,
    *,
    out: Array | None = None,
) -> Array:
    """Return `exp(data / temperature)`, normalised to sum to 1 along `axis`.

    Large inputs are safe. An entry of -inf gives 0; a row that holds NaN or +inf, or only -inf,
    gives NaN.

    Args:
        data: The scores.
        axis: The axis to normalise. None means the last.
        length: Integers shaped like `data` without `axis`. In each row only the first `length`
            positions take part, and the rest give 0.
        temperature: Divides the scores. It may be negative; 0 gives NaN.
        use_length: If true, `length` must be given. `length` alone is enough.
        dtype: The result's float type, if not that of `data`.
        out: An array to receive the result.

    >>> softmax([1000.0, 1001.0]).round(4)
    array([0.2689, 0.7311])
    """
    return _softmax(data, axis, length, temperature, use_length, dtype, out)


@shortcut(_log_softmax)
def log_softmax(
    data: Operand,
    axis: int | None = -1,
    length: Operand | None = None,
    temperature: float | None = None,
    use_length: bool = False,
    dtype: DTypeLike | None = None,
    *,
    out: Array | None = None,
) -> Array:
    """Return the logarithm of `softmax`, computed without underflow.

    The arguments are those of `softmax`. Positions from `length` on give -inf.

    >>> log_softmax([0.0, -2000.0])
    array([    0., -2000.])
    """
    return _log_softmax(data, axis, length, temperature, use_length, dtype, out)
