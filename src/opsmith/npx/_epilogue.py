"""What dense layers and convolutions share: `activation(layer + bias + residual)`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from opsmith._core.aliases import Arguments, Array
from opsmith._core.declaration import Forward, Gradient, Op, Rule, Wanted
from opsmith.ffi import get_function

_activation: Callable[..., Array] = get_function("npx.activation")
_activation_gradient: Callable[..., Array] = get_function("npx.activation.gradient")
_bias_gradient: Callable[..., Array] = get_function("npx.bias.gradient")


def layer_gradient(linear_rule: Rule, data: str) -> Gradient:
    """Declare a layer's gradient, by a rule that knows of neither activation nor residual."""
    return Gradient(partial(_fused_rule, linear_rule), (data, "weight", "bias", "residual"))


def _fused_rule(linear_rule: Rule, op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
    """Slopes come from the sums, which a fused call would not keep."""
    activation = arguments["activation"]
    sums, linear_backward = linear_rule(op, arguments | {"activation": None}, wanted)

    def backward(grad: Array) -> dict[str, Array]:
        if activation is not None:
            grad = _activation_gradient(sums, grad, activation, None)
        gradients = dict(linear_backward(grad))
        if "residual" in wanted:
            gradients["residual"] = grad.copy() if activation is None else grad
        return gradients

    return sums if activation is None else _activate(sums, op, arguments), backward


def _activate(sums: Array, op: Op, arguments: Arguments) -> Array:
    """Return what `op(**arguments)` does, if possible without summing again."""
    if sums.itemsize >= 4:  # Narrower sums have been rounded already.
        with suppress(TypeError, ValueError):  # The layer refuses it in its own words.
            return _activation(sums, arguments["activation"], None)
    result: Array = op(**arguments)
    return result


def bias_gradient(grad: Array, axis: int, arguments: Arguments, wanted: Wanted) -> dict[str, Array]:
    """Start a layer's gradients with that of its bias, which runs along `axis`, if it is wanted."""
    if "bias" not in wanted:
        return {}
    if arguments["no_bias"]:
        return {"bias": np.zeros_like(arguments["bias"])}
    return {"bias": _bias_gradient(grad, axis, None)}


def drop_unused_bias(operands: Arguments, options: Arguments) -> None:
    if options["no_bias"]:
        operands.pop("bias", None)
