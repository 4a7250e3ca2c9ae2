"""Activations. Those that `npx.activation` has run there, and the rest are formulas."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opsmith._core.aliases import Array, Decorated
from opsmith.ffi import get_function
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.memory import in_memory_order
from opsmith.onnx._running.registry import Function, builds, computes

# The nodes that are an `act_type` of `npx.activation`, and have no attributes.
KINDS = {
    "HardSwish": "hard_swish",
    "Mish": "mish",
    "Relu": "relu",
    "Sigmoid": "sigmoid",
    "Softplus": "softrelu",
    "Softsign": "softsign",
    "Tanh": "tanh",
    "com.microsoft.Gelu": "gelu",
}
GELU_KINDS = {"none": "gelu", "tanh": "gelu_tanh"}  # By the attribute `approximate`.
SELU_ALPHA, SELU_GAMMA = 1.6732632423543772, 1.0507009873554805
QUICK_GELU_ALPHA = 1.702

_activation: Callable[..., Array] = get_function("npx.activation")
_leaky_relu: Callable[..., Array] = get_function("npx.leaky_relu")
_erf: Callable[..., Array] = get_function("npx.erf")


@computes("opsmith.Activation")
def activation(x: Array, *, kind: str) -> Array:
    return in_memory_order(_activation, x, kind, None)


def _of_kind(kind: str) -> Function:
    return lambda x: activation(x, kind=kind)


for _op, _kind in KINDS.items():
    computes(_op)(_of_kind(_kind))


@computes("Erf")
def erf(x: Array) -> Array:
    return in_memory_order(_erf, x, None).astype(x.dtype, copy=False)


@builds("Gelu")
def gelu(node: Node, *, approximate: str = "none") -> Function:
    if approximate not in GELU_KINDS:
        raise ValueError(f"approximate must be 'none' or 'tanh', not {approximate!r}")
    return _of_kind(GELU_KINDS[approximate])


@computes("com.microsoft.BiasGelu")
def bias_gelu(x: Array, bias: Array) -> Array:
    return activation(x + bias, kind="gelu")


@computes("com.microsoft.FastGelu")
def fast_gelu(x: Array, bias: Array | None = None) -> Array:
    return activation(x if bias is None else x + bias, kind="gelu_tanh")


@builds("GeGLU")
def gated_gelu(node: Node, *, approximate: str = "none") -> Function:
    return partial(_gated, gelu(node, approximate=approximate))


@builds("SwiGLU")
def gated_swish(node: Node, *, alpha: float = 1.0) -> Function:
    return partial(_gated, partial(_widened, swish, {"alpha": alpha}))


def _gated(curve: Function, gate: Array, linear: Array) -> Any:
    if gate.shape != linear.shape:
        raise ValueError(f"A and B must have one shape, but have {gate.shape} and {linear.shape}")
    return curve(gate) * linear


@computes("PRelu", since=7)
def parametric_relu(x: Array, slope: Array) -> Array:
    result = np.where(x < 0, x * slope, x)
    return result.astype(x.dtype, copy=False)


def _formula(op: str) -> Callable[[Decorated], Decorated]:
    """Like `computes`, for a formula of several steps, in which 16-bit floats round only once."""

    def register(formula: Decorated) -> Decorated:
        @builds(op)
        def build(node: Node, /, **attributes: Any) -> Function:
            if unknown := attributes.keys() - (formula.__kwdefaults__ or {}).keys():
                raise NotImplementedError(f"opsmith lacks its attribute {min(unknown)!r}")
            return partial(_widened, formula, attributes)

        return formula

    return register


def _widened(formula: Function, attributes: dict[str, Any], x: Array) -> Any:
    wide = x.astype(np.float32) if x.itemsize < 4 else x
    return formula(wide, **attributes).astype(x.dtype, copy=False)


@_formula("Swish")
def swish(x: Array, *, alpha: float = 1.0) -> Any:
    if alpha == 1:
        return activation(x, kind="silu")
    return x * activation(alpha * x, kind="sigmoid")


@_formula("com.microsoft.QuickGelu")
def quick_gelu(x: Array, *, alpha: float = QUICK_GELU_ALPHA) -> Any:
    return swish(x, alpha=alpha)


@computes("LeakyRelu")
def leaky_relu(x: Array, *, alpha: float = 0.01) -> Array:
    return in_memory_order(_leaky_relu, x, None, "leaky", alpha, 0.0, 0.0, None)


@_formula("Elu")
def elu(x: Array, *, alpha: float = 1.0) -> Array:
    return np.where(x < 0, alpha * np.expm1(x), x)


@_formula("Selu")
def selu(x: Array, *, alpha: float = SELU_ALPHA, gamma: float = SELU_GAMMA) -> Array:
    return gamma * elu(x, alpha=alpha)


@_formula("Celu")
def celu(x: Array, *, alpha: float = 1.0) -> Array:
    return np.where(x < 0, alpha * np.expm1(x / alpha), x)


@_formula("HardSigmoid")
def hard_sigmoid(x: Array, *, alpha: float = 0.2, beta: float = 0.5) -> Any:
    return np.minimum(np.maximum(alpha * x + beta, 0), 1)


@_formula("ThresholdedRelu")
def thresholded_relu(x: Array, *, alpha: float = 1.0) -> Array:
    return np.where(x > alpha, x, 0)


@_formula("Shrink")
def shrink(x: Array, *, bias: float = 0.0, lambd: float = 0.5) -> Array:
    return np.where(x < -lambd, x + bias, np.where(x > lambd, x - bias, 0))
