"""The operators that are one ONNX node."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import helper

from ...wire import Array
from ..base import find_in
from ..spelling import as_tuple, per_axis, picking


class Node:
    def __init__(
        self, op_type: str, *inputs: Any, constants: Sequence[Any] = (), **attributes: Any
    ) -> None:
        self.op_type = op_type
        self.inputs = inputs  # Fed at each call.
        self.constants = constants  # They follow the inputs, and are part of the graph.
        self.attributes = attributes
        self.to_answer: Callable[[Any], Any] = lambda results: results  # As for `Call.then`.


def onnx_name(name: str) -> str:
    return name.title().replace("_", "")


# NumPy's name -> ONNX's, for the operators that take only arrays.
_PLAIN = {
    **{
        name: onnx_name(name)
        for name in (
            *("abs", "add", "ceil", "exp", "floor", "log", "pow", "reciprocal", "sign", "sqrt"),
            *("acos", "acosh", "asin", "asinh", "atan", "atanh"),
            *("cos", "cosh", "sin", "sinh", "tan", "tanh"),
            *("bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor"),
            *("equal", "greater", "less", "where"),
        )
    },
    "copy": "Identity",
    "greater_equal": "GreaterOrEqual",
    "isinf": "IsInf",
    "isnan": "IsNaN",
    "less_equal": "LessOrEqual",
    "linalg.det": "Det",
    "logical_and": "And",
    "logical_not": "Not",
    "logical_or": "Or",
    "logical_xor": "Xor",
    "matmul": "MatMul",
    "maximum": "Max",
    "minimum": "Min",
    "multiply": "Mul",
    "negative": "Neg",
    "positive": "Identity",
    "rint": "Round",
    "round": "Round",
    "subtract": "Sub",
}
_REDUCTIONS = ("max", "mean", "min", "prod", "sum")


def plain(op_type: str) -> Callable[..., Node]:
    return lambda *arrays: Node(op_type, *arrays)


def _reduction(op_type: str) -> Callable[..., Node]:
    return lambda a, axis=None, keepdims=False: Node(
        op_type, a, constants=[] if axis is None else [as_tuple(axis)], keepdims=int(keepdims)
    )


def _along(op_type: str, build: Callable[[Array, int], Node]) -> Callable[..., Node]:
    def bind(a: Array, axis: int | None = None) -> Node:
        if axis is None and a.ndim > 1:
            raise NotImplementedError(f"{op_type} needs an axis")
        return build(a, axis or 0)

    return bind


def _divide(a: Array, b: Array) -> Node:
    if a.dtype.kind != "f":
        raise NotImplementedError("Div truncates integers")
    return Node("Div", a, b)


def _dot(a: Array, b: Array) -> Node:
    if max(a.ndim, b.ndim) > 2:
        raise NotImplementedError("MatMul is `dot` only for vectors and matrices")
    return Node("MatMul", a, b)


def _take(a: Array, indices: Array, axis: int | None = None) -> Node:
    return _along("Gather", lambda a, axis: Node("Gather", a, indices, axis=axis))(a, axis)


def _transpose(a: Array, axes: Sequence[int] | None = None) -> Node:
    return Node("Transpose", a, **({} if axes is None else {"perm": [i % a.ndim for i in axes]}))


def _concatenate(arrays: Sequence[Array], axis: int = 0) -> Node:
    return Node("Concat", *arrays, axis=axis)


NUMPY: dict[str, Callable[..., Node]] = {
    **{name: plain(op_type) for name, op_type in _PLAIN.items()},
    **{name: _reduction(f"Reduce{name.title()}") for name in _REDUCTIONS},
    "argmax": _along("ArgMax", lambda a, axis: Node("ArgMax", a, axis=axis, keepdims=0)),
    "argmin": _along("ArgMin", lambda a, axis: Node("ArgMin", a, axis=axis, keepdims=0)),
    "astype": lambda a, dtype: Node("Cast", a, to=helper.np_dtype_to_tensor_dtype(dtype)),
    "broadcast_to": lambda a, shape: Node("Expand", a, constants=[as_tuple(shape)]),
    "clip": lambda a, low, high: Node("Clip", a, constants=[*np.array([low, high], a.dtype)]),
    "compress": lambda condition, a, axis=None: Node("Compress", a, condition, axis=axis),
    "concatenate": _concatenate,
    "cumsum": _along("CumSum", lambda a, axis: Node("CumSum", a, constants=[axis])),
    "divide": _divide,
    "dot": _dot,
    "einsum": lambda equation, *arrays: Node("Einsum", *arrays, equation=equation),
    "expand_dims": lambda a, axis: Node("Unsqueeze", a, constants=[as_tuple(axis)]),
    "fmod": lambda a, b: Node("Mod", a, b, fmod=1),
    "isneginf": lambda a: Node("IsInf", a, detect_positive=0),
    "isposinf": lambda a: Node("IsInf", a, detect_negative=0),
    "pad": lambda a, width: Node(
        "Pad", a, constants=[np.broadcast_to(width, (a.ndim, 2)).T.ravel()]
    ),
    "ravel": lambda a: Node("Reshape", a, constants=[[-1]]),
    "reshape": lambda a, shape: Node("Reshape", a, constants=[as_tuple(shape)]),
    "squeeze": lambda a: Node("Squeeze", a),
    "take": _take,
    "take_along_axis": lambda a, indices, axis=-1: Node("GatherElements", a, indices, axis=axis),
    "tile": lambda a, reps: Node(
        "Tile", a, constants=[((1,) * a.ndim + as_tuple(reps))[-a.ndim :]]
    ),
    "transpose": _transpose,
    "tril": lambda a, k=0: Node("Trilu", a, constants=[k], upper=0),
    "triu": lambda a, k=0: Node("Trilu", a, constants=[k], upper=1),
    "unique": lambda a: Node("Unique", a),
}


def _window(data: Array, stride: int, pad: int) -> dict[str, Any]:
    return {"strides": per_axis(stride, data), "pads": per_axis(pad, data) * 2}


def _batch_norm(data: Array, *parameters: Array, eps: float, axis: int) -> Node:
    if axis % data.ndim != 1:
        raise NotImplementedError("normalises only along axis 1")
    return Node("BatchNormalization", data, constants=parameters, epsilon=eps)


def _convolution(
    data: Array, weight: Array, stride: int = 1, pad: int = 0, num_group: int = 1, dilate: int = 1
) -> Node:
    attributes = {**_window(data, stride, pad), "dilations": per_axis(dilate, data)}
    return Node("Conv", data, constants=[weight], group=num_group, **attributes)


def _deconvolution(data: Array, weight: Array, stride: int = 1, pad: int = 0) -> Node:
    return Node("ConvTranspose", data, constants=[weight], **_window(data, stride, pad))


def _pooling(
    data: Array,
    pool_type: str,
    kernel: Sequence[int] = (),
    stride: int = 1,
    pad: int = 0,
    global_pool: bool = False,
) -> Node:
    if global_pool:
        return Node("GlobalMaxPool" if pool_type == "max" else "GlobalAveragePool", data)
    attributes = {**_window(data, stride, pad), "kernel_shape": kernel}
    if pool_type == "max":
        return Node("MaxPool", data, **attributes)
    return Node("AveragePool", data, count_include_pad=1, **attributes)


_ACTIVATIONS = {
    **{name: onnx_name(name) for name in ("relu", "sigmoid", "tanh", "softsign")},
    "softrelu": "Softplus",
    "hard_swish": "HardSwish",
}

NPX: dict[str, Callable[..., Node]] = {
    "activation": lambda data, act_type: Node(find_in(_ACTIVATIONS, act_type), data),
    "batch_norm": _batch_norm,
    "convolution": _convolution,
    "deconvolution": _deconvolution,
    "fully_connected": lambda data, *weights: Node("Gemm", data, constants=weights, transB=1),
    "log_softmax": lambda data, axis: Node("LogSoftmax", data, axis=axis),
    "pick": picking("GatherElements", NUMPY["take_along_axis"]),
    "pooling": _pooling,
    "softmax": lambda data, axis: Node("Softmax", data, axis=axis),
    "softsign": lambda data: Node("Softsign", data),
}
