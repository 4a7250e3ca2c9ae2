"""Matrix products. Those of floats never go to NumPy's BLAS, whose threads would fight ours."""

from __future__ import annotations

from collections.abc import Callable
from itertools import accumulate
from operator import itemgetter
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.ffi import get_function
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.activations import activation as activate
from opsmith.onnx._nodes.indexing import check_indices
from opsmith.onnx._nodes.memory import widened
from opsmith.onnx._running.registry import Function, builds, computes

_batch_dot: Callable[..., Array] = get_function("npx.batch_dot")
_fully_connected: Callable[..., Array] = get_function("npx.fully_connected")


@computes("MatMul")
def matmul(a: Array, b: Array) -> Any:
    if a.dtype.kind in "iu":
        return np.matmul(a, b)
    if b.ndim == 1:
        return matmul(a, b[:, None])[..., 0]
    if a.ndim == 1:
        return matmul(a[None], b)[..., 0, :]
    return _batch_dot(a, b, False, False, None)


@computes("Gemm", since=7)
def gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    if b.ndim != 2:
        raise ValueError(f"B must have 2 axes, got shape {b.shape}")
    left = a.swapaxes(-1, -2) if transA and a.ndim > 1 else a
    result = matmul(widened(left), b.T if transB else b)
    if alpha != 1:
        result = alpha * result
    if c is not None:
        if np.broadcast_shapes(c.shape, result.shape) != result.shape:
            raise ValueError(f"C of shape {c.shape} must broadcast to the shape {result.shape}")
        if beta:
            result = result + (c if beta == 1 else beta * widened(c))
    return result.astype(a.dtype, copy=False)


@computes("com.microsoft.FusedMatMul", "com.microsoft.TransposeMatMul")
def fused_matmul(
    a: Array,
    b: Array,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
    transBatchA: int = 0,
    transBatchB: int = 0,
) -> Any:
    result = matmul(widened(_turned(a, transA, transBatchA)), _turned(b, transB, transBatchB))
    if alpha != 1:
        result *= alpha
    return result.astype(a.dtype, copy=False)


def _turned(x: Array, is_transposed: int, has_rows_first: int) -> Array:
    if x.ndim < 2:
        return x
    if has_rows_first:
        x = np.moveaxis(x, 0, -2)
    return x.swapaxes(-1, -2) if is_transposed else x


@computes("GroupedMatMul")
def grouped_matmul(
    x: Array, weights: Array, groups: Array, bias: Array | None = None, *, transB: int = 0
) -> Array:
    """One product for each group, over the rows that chose it."""
    if (x.ndim, weights.ndim, groups.ndim) != (2, 3, 2) or len(groups) != len(x):
        got = f"{x.shape}, {weights.shape} and {groups.shape}"
        raise ValueError(f"its inputs must have shapes (M, K), (G, K, N) and (M, S), got {got}")
    weights = weights if transB else weights.swapaxes(1, 2)
    if bias is not None and bias.shape != weights.shape[:2]:
        raise ValueError(f"bias must have shape {weights.shape[:2]}, got {bias.shape}")
    check_indices(groups, 0, len(weights), "group_indices")
    result = np.empty((*groups.shape, weights.shape[1]), x.dtype)
    for group in np.unique(groups).tolist():
        rows, choices = np.nonzero(groups == group)
        own_bias = None if bias is None else bias[group]
        result[rows, choices] = dense_alone(x[rows], weights[group], own_bias)
    return result


@builds("opsmith.Dense")
def build_dense(node: Node, *, activation: str | None = None) -> Function:
    """`activation(x @ weight.T + bias + residual)`, in which the residual may broadcast."""

    def dense(x: Array, weight: Any, bias: Array | None = None, residual: Any = None) -> Any:
        if residual is None or residual.shape == (*x.shape[:-1], outputs):
            return _fully_connected(x, weight, bias, None, None, False, None, activation, residual)
        total = dense_alone(x, weight, bias) + residual
        return activate(total, kind=activation) if activation else total

    outputs = node.constant(1).shape[0]
    return dense


def dense_alone(x: Array, weight: Any, bias: Array | None = None) -> Array:
    return _fully_connected(x, weight, bias, None, None, False, None, None, None)


@builds("opsmith.Columns")
def build_columns(node: Node, *, sizes: list[int]) -> Function:
    """Views of two or more parts of the last axis."""
    bounds = zip(sizes, accumulate(sizes), strict=True)
    return itemgetter(*[(..., slice(end - size, end)) for size, end in bounds])
