"""What MLX spells differently from NumPy, and opsmith's operators."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import mlx.core as mx
from mlx import nn

from ...call import Binder, Call
from ..base import find_in
from ..spelling import as_tuple, picking, random_namespace, renamed, rescaled

_OTHER_NAMES = {"ascontiguousarray": "contiguous", "ravel": "flatten", "rint": "round"}


def _randint(low: int, high: int | None = None, size: Any = None, dtype: Any = mx.int64) -> Call:
    low, high = (0, low) if high is None else (low, high)
    return Call(mx.random.randint, low, high, as_tuple(size), dtype)


def _located(function: Callable[..., Any]) -> Binder:
    return lambda loc=0.0, scale=1.0, size=None: Call(
        function, as_tuple(size), loc=loc, scale=scale
    )


def _dot(a: Any, b: Any) -> Call:
    if max(a.ndim, b.ndim) <= 2:
        return Call(mx.matmul, a, b)
    return Call(mx.tensordot, a, b, [[a.ndim - 1], [max(b.ndim - 2, 0)]])


def _qr(a: Any, mode: str = "reduced") -> Call:
    if mode != "reduced":
        raise NotImplementedError("has only the reduced factors")
    return Call(mx.linalg.qr, a)


def _svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Call:
    if compute_uv and not full_matrices and a.shape[-1] != a.shape[-2]:
        raise NotImplementedError("has only the full matrices")
    return Call(mx.linalg.svd, a, compute_uv=compute_uv)


_RANDOM: dict[str, Binder] = {
    "gumbel": lambda loc=0, scale=1, size=None: rescaled(
        Call(mx.random.gumbel, as_tuple(size)), loc, scale
    ),
    "laplace": _located(mx.random.laplace),
    "multivariate_normal": lambda mean, cov, size=None: Call(
        mx.random.multivariate_normal,
        *(each if isinstance(each, mx.array) else mx.array(each) for each in (mean, cov)),
        as_tuple(size),
    ),
    "normal": _located(mx.random.normal),
    "randint": _randint,
    "shuffle": partial(Call, mx.random.permutation),
    "uniform": lambda low=0.0, high=1.0, size=None: Call(
        mx.random.uniform, low, high, as_tuple(size)
    ),
}

NUMPY: dict[str, Binder] = {
    **{name: renamed(getattr(mx, its)) for name, its in _OTHER_NAMES.items()},
    **random_namespace(_RANDOM),
    "copy": renamed(mx.array),
    "dot": _dot,
    "linalg.diagonal": lambda a: Call(mx.diagonal, a, axis1=-2, axis2=-1),
    "linalg.matrix_norm": lambda a: Call(mx.linalg.norm, a, axis=(-2, -1)),
    "linalg.qr": _qr,
    "linalg.svd": _svd,
    "linalg.svdvals": lambda a: Call(mx.linalg.svd, a, compute_uv=False),
    "linalg.trace": lambda a: Call(mx.trace, a, axis1=-2, axis2=-1),
    "linalg.vector_norm": renamed(mx.linalg.norm),
}


def _channels_last(function: Callable[..., Any]) -> Callable[..., Any]:
    """MLX takes only that layout. The moves are timed, as every library gets the same arrays."""
    return lambda data, *rest: mx.moveaxis(function(mx.moveaxis(data, 1, -1), *rest), -1, 1)


def _convolution(data: Any, weight: Any, stride: int = 1, pad: int = 0, num_group: int = 1) -> Call:
    convolve = getattr(mx, f"conv{data.ndim - 2}d")

    def function(data: Any, weight: Any) -> Any:
        return convolve(data, mx.moveaxis(weight, 1, -1), stride, pad, groups=num_group)

    return Call(_channels_last(function), data, weight)


def _deconvolution(data: Any, weight: Any, stride: int = 1, pad: int = 0) -> Call:
    convolve = getattr(mx, f"conv_transpose{data.ndim - 2}d")

    def function(data: Any, weight: Any) -> Any:
        return convolve(data, mx.moveaxis(weight, 0, -1), stride, pad)

    return Call(_channels_last(function), data, weight)


def _pooling(
    data: Any, kernel: Sequence[int], pool_type: str, stride: int = 1, pad: int = 0
) -> Call:
    layer = getattr(nn, f"{pool_type.capitalize()}Pool{len(kernel)}d")
    return Call(_channels_last(layer(tuple(kernel), stride, pad)), data)


def _batch_norm(
    data: Any, gamma: Any, beta: Any, mean: Any, variance: Any, eps: float, axis: int
) -> Any:
    """As `mlx.nn.BatchNorm` computes it, along any axis."""
    shape = [-1 if each == axis % data.ndim else 1 for each in range(data.ndim)]
    normalised = (data - mean.reshape(shape)) * mx.rsqrt(variance + eps).reshape(shape)
    return gamma.reshape(shape) * normalised + beta.reshape(shape)


# Those of `mlx.nn` are compiled, which on a CPU needs a C++ compiler at run time.
_ACTIVATIONS: dict[str, Binder] = {
    "relu": lambda data: Call(mx.maximum, data, 0),
    "sigmoid": renamed(mx.sigmoid),
    "tanh": renamed(mx.tanh),
}

NPX: dict[str, Binder] = {
    "activation": lambda data, act_type: find_in(_ACTIVATIONS, act_type)(data),
    "batch_norm": renamed(_batch_norm),
    "convolution": _convolution,
    "deconvolution": _deconvolution,
    "fully_connected": renamed(lambda data, weight, bias: mx.addmm(bias, data, weight.T)),
    "log_softmax": renamed(lambda data, axis: data - mx.logsumexp(data, axis, keepdims=True)),
    "npx.argsort": renamed(mx.argsort),
    "npx.sort": renamed(mx.sort),
    "pick": picking("take_along_axis", partial(Call, mx.take_along_axis)),
    "pooling": _pooling,
    "softmax": renamed(mx.softmax),
}
