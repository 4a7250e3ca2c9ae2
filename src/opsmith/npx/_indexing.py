"""Selecting elements by index."""

from __future__ import annotations

from collections.abc import Callable

from opsmith._shortcut import shortcut
from opsmith._typing import Array, Operand
from opsmith.ffi import get_function

_pick: Callable[..., Array] = get_function("npx.pick")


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
