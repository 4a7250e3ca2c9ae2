"""Elementwise activations."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opsmith._shortcut import shortcut
from opsmith._typing import Array, Operand
from opsmith._vjp import Backward, gradient_of
from opsmith.ffi import get_function
from opsmith.npx import _memory_order

_activation: Callable[..., Array] = get_function("npx.activation")
_relu: Callable[..., Array] = get_function("npx.relu")
_sigmoid: Callable[..., Array] = get_function("npx.sigmoid")
_leaky_relu: Callable[..., Array] = get_function("npx.leaky_relu")
_activation_gradient = get_function("npx.activation.gradient")
_leaky_relu_gradient = get_function("npx.leaky_relu.gradient")
_gamma_gradient = get_function("npx.leaky_relu.gamma_gradient")


@shortcut(_activation, reordered=_memory_order.activation)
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


@shortcut(_relu, ignored=("name",), reordered=_memory_order.activation)
def relu(data: Operand, out: Array | None = None, name: str | None = None) -> Array:
    """Return `max(data, 0)`. Integers keep their dtype, and NaN stays NaN.

    Args:
        data: The input.
        out: An array to receive the result. Passing `data` itself costs no copy.
        name: Ignored; here for MXNet programs.

    >>> relu([-1, 2])
    array([0, 2])
    """
    return _relu(data, out)


@shortcut(_sigmoid, ignored=("name",), reordered=_memory_order.activation)
def sigmoid(data: Operand, out: Array | None = None, name: str | None = None) -> Array:
    """Return `1 / (1 + exp(-data))`. The arguments are those of `relu`; integers give float64.

    >>> sigmoid([-800, 0, 800])
    array([0. , 0.5, 1. ])
    """
    return _sigmoid(data, out)


@shortcut(_leaky_relu, reordered=_memory_order.leaky_relu)
def leaky_relu(
    data: Operand,
    gamma: Operand | None = None,
    act_type: str = "leaky",
    slope: float = 0.25,
    lower_bound: float = 0.125,
    upper_bound: float = 0.334,
    *,
    out: Array | None = None,
) -> Array:
    """Apply a relative of relu that lets some of a negative input through. NaN stays NaN.

    Args:
        data: The input.
        gamma: The slopes of `prelu`: one in all, one for each channel along axis 1 (axis 0 of
            1-D data), or an array of the data's rank that broadcasts to it.
        act_type: One of these, which are x for x > 0, and otherwise
            `leaky`: slope * x,
            `prelu`: gamma * x,
            `rrelu`: (lower_bound + upper_bound) / 2 * x, as in inference,
            `elu`: slope * (exp(x) - 1);
            or one of
            `selu`: 1.0507 times `elu` with a slope of 1.6733,
            `gelu` or `gelu_erf`: x * (1 + erf(x / sqrt(2))) / 2,
            `gelu_tanh`: x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2.
        slope: For `leaky` and `elu`. PyTorch's defaults are 0.01 and 1.
        lower_bound, upper_bound: For `rrelu`.
        out: An array to receive the result. Passing `data` itself costs no copy.

    >>> leaky_relu([-2.0, 3.0])
    array([-0.5,  3. ])
    >>> leaky_relu([-1.0, 1.0], act_type="gelu").round(4)
    array([-0.1587,  0.8413])
    """
    return _leaky_relu(data, gamma, act_type, slope, lower_bound, upper_bound, out)


def _differentiate(data: Array, act_type: str) -> Backward:
    return lambda grad: {"data": _activation_gradient(data, grad, act_type, None)}


@gradient_of(activation, "data")
def _activation_rule(arguments: dict[str, Any], wanted: frozenset[str]) -> tuple[Array, Backward]:
    return activation(**arguments), _differentiate(arguments["data"], arguments["act_type"])


@gradient_of(relu, "data")
def _relu_rule(arguments: dict[str, Any], wanted: frozenset[str]) -> tuple[Array, Backward]:
    return relu(**arguments), _differentiate(arguments["data"], "relu")


@gradient_of(sigmoid, "data")
def _sigmoid_rule(arguments: dict[str, Any], wanted: frozenset[str]) -> tuple[Array, Backward]:
    return sigmoid(**arguments), _differentiate(arguments["data"], "sigmoid")


@gradient_of(leaky_relu, "data", "gamma")
def _leaky_relu_rule(arguments: dict[str, Any], wanted: frozenset[str]) -> tuple[Array, Backward]:
    data, gamma = arguments["data"], arguments["gamma"]
    curve = [arguments[name] for name in ("act_type", "slope", "lower_bound", "upper_bound")]

    def backward(grad: Array) -> dict[str, Array]:
        gradients = {}
        if "data" in wanted:
            gradients["data"] = _leaky_relu_gradient(data, grad, gamma, *curve, None)
        if "gamma" in wanted:
            gradients["gamma"] = _gamma_gradient(data, grad, gamma, None)
        return gradients

    return leaky_relu(**arguments), backward
