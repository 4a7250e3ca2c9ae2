"""Products and convolutions of integers. They are summed in float64, which holds them exactly."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._ir.graph import Node, Value
from opsmith.onnx._nodes.dense import gemm, matmul
from opsmith.onnx._nodes.quantised.levels import quantise_dynamically, to_levels
from opsmith.onnx._running.registry import Function, builds, computes, function_for

_ROWS, _COLUMNS = -2, -1


def _along(axis: int, given: Array, operand: Array) -> Array:
    """Shape a scale or a zero point for a tensor, one of its axes, or an axis of each matrix."""
    if given.size == 1:
        return given.reshape(())
    if given.ndim == 1 and operand.ndim > 1 and given.size == operand.shape[axis]:
        return given.reshape(-1, *[1] * (operand.ndim - 1 - axis % operand.ndim))
    if axis < 0 and given.ndim == operand.ndim > 1:
        wanted = list(operand.shape)
        wanted[_ROWS if axis == _COLUMNS else _COLUMNS] = 1
        if list(given.shape) == wanted:
            return given
    raise ValueError(
        f"a scale or zero point must be one number, or one for each index on axis {axis} of the "
        f"shape {operand.shape}, got shape {given.shape}"
    )


def _one(given: Array) -> Array:
    if given.size != 1:
        raise ValueError(f"this scale or zero point must be one number, got shape {given.shape}")
    return given.reshape(())


def _centred(levels: Array, zero_point: Array | None, axis: int) -> Array:
    values = levels.astype(np.float64)
    if zero_point is not None:
        values -= _along(axis, zero_point, levels).astype(np.float64)
    return values


def _sums(a: Array, b: Array, a_zero: Array | None, b_zero: Array | None) -> Any:
    return matmul(_centred(a, a_zero, _ROWS), _centred(b, b_zero, _COLUMNS))


def _scales(a: Array, a_scale: Array, b: Array, b_scale: Array) -> Any:
    return np.multiply(_along(_ROWS, a_scale, a), _along(_COLUMNS, b_scale, b), dtype=np.float32)


def _requantised(sums: Array, scales: Array, scale: Array, zero_point: Array) -> Array:
    ratios = sums.astype(np.float32) * (scales / _one(scale).astype(np.float32))
    return to_levels(np.asarray(ratios), _one(zero_point).astype(np.float32), zero_point.dtype)


def _as_int32(sums: Array) -> Array:
    """Sums wrap round, as they would in 32 bits."""
    return sums.astype(np.int64).astype(np.int32)


@computes("MatMulInteger")
def matmul_integer(
    a: Array, b: Array, a_zero: Array | None = None, b_zero: Array | None = None
) -> Array:
    return _as_int32(_sums(a, b, a_zero, b_zero))


@computes("QLinearMatMul")
def matmul_to_levels(
    a: Array,
    a_scale: Array,
    a_zero: Array,
    b: Array,
    b_scale: Array,
    b_zero: Array,
    scale: Array,
    zero_point: Array,
) -> Array:
    sums = _sums(a, b, a_zero, b_zero)
    return _requantised(sums, _scales(a, a_scale, b, b_scale), scale, zero_point)


@computes("com.microsoft.MatMulIntegerToFloat")
def matmul_to_floats(
    a: Array,
    b: Array,
    a_scale: Array,
    b_scale: Array,
    a_zero: Array | None = None,
    b_zero: Array | None = None,
    bias: Array | None = None,
) -> Any:
    result = _sums(a, b, a_zero, b_zero).astype(np.float32) * _scales(a, a_scale, b, b_scale)
    if bias is not None:
        result += bias
    return result.astype(a_scale.dtype, copy=False)


@computes("com.microsoft.DynamicQuantizeMatMul")
def quantise_and_multiply(
    x: Array, b: Array, b_scale: Array, b_zero: Array | None = None, bias: Array | None = None
) -> Any:
    a, a_scale, a_zero = quantise_dynamically(x)
    return matmul_to_floats(a, b, a_scale, b_scale, a_zero, b_zero, bias)


@computes("com.microsoft.QGemm")
def quantised_gemm(
    a: Array,
    a_scale: Array,
    a_zero: Array,
    b: Array,
    b_scale: Array,
    b_zero: Array | None = None,
    bias: Array | None = None,
    scale: Array | None = None,
    zero_point: Array | None = None,
    *,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Any:
    a, b = a.T if transA else a, b.T if transB else b
    sums = gemm(_centred(a, a_zero, _ROWS), _centred(b, b_zero, _COLUMNS), bias)
    scales = _scales(a, np.float32(alpha) * a_scale, b, b_scale)
    if scale is None:
        return sums.astype(np.float32) * scales
    if zero_point is None:
        raise ValueError("y_scale needs y_zero_point, which gives the result its type")
    return _requantised(sums, scales, scale, zero_point)


def _build_convolution(attributes: dict[str, Any]) -> Function:
    convolve = function_for(Node("Conv", [Value(), Value()], **attributes))

    def sums(x: Array, w: Array, x_zero: Array | None = None, w_zero: Array | None = None) -> Any:
        data = _centred(x, None if x_zero is None else _one(x_zero), 0)
        return np.rint(convolve(data, _centred(w, w_zero, 0)))  # Winograd's method has fractions.

    return sums


@builds("ConvInteger")
def build_integer_convolution(node: Node, **attributes: Any) -> Function:
    sums = _build_convolution(attributes)
    return lambda *inputs: _as_int32(sums(*inputs))


@builds("QLinearConv")
def build_convolution_to_levels(node: Node, **attributes: Any) -> Function:
    convolve = _build_convolution(attributes)

    def convolution(
        x: Array,
        x_scale: Array,
        x_zero: Array,
        w: Array,
        w_scale: Array,
        w_zero: Array,
        scale: Array,
        zero_point: Array,
        bias: Array | None = None,
    ) -> Array:
        sums, by_filter = convolve(x, w, x_zero, w_zero), (-1, *[1] * (w.ndim - 2))
        if bias is not None:
            if bias.shape != w.shape[:1]:
                raise ValueError(f"B must have shape {w.shape[:1]}, got {bias.shape}")
            sums += bias.reshape(by_filter)
        scales = _one(x_scale) * _along(0, w_scale, w).reshape(by_filter)
        return _requantised(sums, scales, scale, zero_point)

    return convolution
