"""Elementwise activations."""

from __future__ import annotations

from collections.abc import Callable

from opsmith._shortcut import shortcut
from opsmith._typing import Array, Operand
from opsmith.ffi import get_function

_activation: Callable[..., Array] = get_function("npx.activation")


@shortcut(_activation)
def activation(data: Operand, act_type: str = "relu", *, out: Array | None = None) -> Array:
    """Apply an activation function to every element. NaN stays NaN.

    Args:
        data: The input. `relu` keeps an integer dtype; the others make it float64.
        act_type: One of
            `relu`: max(x, 0),
            `sigmoid`: 1 / (1 + exp(-x)),
            `tanh`,
            `softrelu`: log(1 + exp(x)),
            `softsign`: x / (1 + |x|),
            `log_sigmoid`: log(sigmoid(x)),
            `mish`: x * tanh(softrelu(x)).
        out: An array to receive the result. Passing `data` itself costs no copy.

    >>> activation([-1.0, 0.0, 3.0], "softsign")
    array([-0.5 ,  0.  ,  0.75])
    """
    return _activation(data, act_type, out)
