"""The fully connected layer."""

from __future__ import annotations

from collections.abc import Callable

from opsmith._shortcut import shortcut
from opsmith._typing import Array, Operand
from opsmith.ffi import get_function

_fully_connected: Callable[..., Array] = get_function("npx.fully_connected")


@shortcut(_fully_connected)
def fully_connected(
    x: Operand,
    weight: Operand,
    bias: Operand | None = None,
    num_hidden: int | None = None,
    no_bias: bool | None = None,
    flatten: bool = True,
    *,
    out: Array | None = None,
) -> Array:
    """Return `x @ weight.T + bias`.

    Args:
        x: The input.
        weight: Of shape `(num_hidden, K)`.
        bias: Of shape `(num_hidden,)`.
        num_hidden: Checked against the weight, if given.
        no_bias: None uses a bias if there is one, True ignores it, and False demands it.
        flatten: True views x as `(x.shape[0], K)`, so a 1-D x is samples of one feature.
            False contracts the last axis and keeps the others, as PyTorch's `linear` does.
        out: An array to receive the result.

    >>> fully_connected([[1.0, 2.0]], [[3, 4], [5, 6]], [10, 20])
    array([[21., 37.]])
    """
    return _fully_connected(x, weight, bias, no_bias, num_hidden, flatten, out)
