"""Vector norms, and instance normalisation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from opsmith._core.aliases import Arguments, Array, DTypeLike, Operand
from opsmith._core.chunking import Axes, Layout, axis_of, only
from opsmith._core.declaration import Forward, Gradient, Op, Wanted, operator
from opsmith._core.dtypes import as_floats, working_dtype
from opsmith.ffi import get_function
from opsmith.npx._affine import affine_gradients

__all__ = ["instance_norm", "norm"]

_norm: Callable[..., Array] = get_function("npx.norm")
_instance_norm: Callable[..., Array] = get_function("npx.instance_norm")
_group_gradient = get_function("npx.group_norm.gradient")


def _summed_axes(data: Any, axis: Any) -> list[int]:
    named = [] if axis is None else axis if np.iterable(axis) else [axis]
    return [axis_of(data, each) for each in named] or list(range(data.ndim))


def _directions(x: Array, axis: Any) -> Array:
    """Return `x` over its Euclidean norms, and 0 where all of a vector is."""
    lengths = _norm(x, 2, axis, None, True, None)
    lengths[lengths == 0] = 1  # Only zeros have no length, and they need no scaling.
    is_faint, is_vast = lengths < np.finfo(x.dtype).tiny, np.isinf(lengths)
    if is_faint.any() or is_vast.any():  # A direction is in range even where its length is not.
        x = x * np.select([is_faint, is_vast], [2.0**60, 2.0**-60], 1).astype(x.dtype)
        lengths = _norm(x, 2, axis, None, True, None)
        lengths[lengths == 0] = 1
    return np.asarray(x / lengths)


def _norm_rule(op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
    data, axis = arguments["data"], arguments["axis"]

    def backward(grad: Array) -> dict[str, Array]:
        x, summed = as_floats(data, working_dtype(data.dtype)), _summed_axes(data, axis)
        kept = [1 if at in summed else size for at, size in enumerate(x.shape)]
        with np.errstate(all="ignore"):
            slopes = np.asarray(np.sign(x)) if arguments["ord"] == 1 else _directions(x, axis)
            slopes *= as_floats(grad, x.dtype).reshape(kept)
        return {"data": slopes}

    return op(**arguments), backward


def _norm_chunks(operands: Arguments, options: Arguments) -> Layout:
    data = operands["data"]
    summed = _summed_axes(data, options["axis"])
    kept = [axis for axis in range(data.ndim) if axis not in summed]
    axes = only(data, *kept)
    result: Axes = axes if options["keepdims"] else kept if kept else [None]
    return Layout({"data": axes}, [result])


@operator(_norm, gradient=Gradient(_norm_rule, ("data",)), chunks=_norm_chunks)
def norm(
    data: Operand,
    ord: int = 2,
    axis: int | Sequence[int] | None = None,
    out_dtype: DTypeLike | None = None,
    keepdims: bool = False,
    out: Array | None = None,
) -> Array:
    """Return `sum(abs(data))` or `sqrt(sum(data**2))` over some axes.

    The squares neither overflow nor vanish, and long sums keep their digits.

    Args:
        data: The input.
        ord: 1 or 2. Several axes count as one long vector, and not as a matrix.
        axis: The axes to sum over. None and () mean all.
        out_dtype: The result's float type, if not that of `data`.
        keepdims: Keep those axes, with size 1. Otherwise, if none is left, the shape is `(1,)`.
        out: An array to receive the result.

    >>> norm([[3.0, -4.0], [0.0, 1.0]], axis=1)
    array([5., 1.])
    >>> norm([[3.0, -4.0], [0.0, 1.0]], ord=1)
    array([8.])
    """
    return _norm(data, ord, axis, out_dtype, keepdims, out)


def _instance_rule(op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
    result = op(**arguments)
    data, gamma, eps = arguments["data"], arguments["gamma"], arguments["eps"]
    groups = max(data.shape[1], 1)
    return result, lambda grad: affine_gradients(
        _group_gradient, "data", wanted, data, grad, gamma, groups, eps
    )


def _instance_chunks(operands: Arguments, options: Arguments) -> Layout:
    axes = only(operands["data"], 0, 1)
    return Layout({"data": axes, "gamma": [1], "beta": [1]}, [axes])


@operator(
    _instance_norm,
    gradient=Gradient(_instance_rule, ("data", "gamma", "beta")),
    chunks=_instance_chunks,
)
def instance_norm(
    data: Operand, gamma: Operand, beta: Operand, eps: float = 1e-3, out: Array | None = None
) -> Array:
    """Normalise each channel of each sample by its own statistics, then apply gamma and beta.

    Args:
        data: Of shape `(N, C, ...)`, with at least 3 axes.
        gamma, beta: Of shape `(C,)`.
        eps: Added to the biased variance. PyTorch's default is 1e-5.
        out: An array to receive the result.

    >>> instance_norm([[[1.0, 3.0], [0.0, 8.0]]], [1, 2], [0, 0], eps=0)
    array([[[-1.,  1.],
            [-2.,  2.]]])
    """
    return _instance_norm(data, gamma, beta, eps, out)
