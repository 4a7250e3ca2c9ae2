"""ONNX Runtime: a graph of one node, whose weights are constants that it may prepare once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnxruntime
from onnx import ModelProto, helper, numpy_helper

from ..timing import Call
from ..wire import Array
from .base import Adapter, MissingOperatorError

_OPSET = 17
_IR_VERSION = 9
_LOG_FATAL_ONLY = 4


class Node(NamedTuple):
    op_type: str
    attributes: dict[str, Any]
    fed_inputs: int = 1  # The rest are constants.


class LibraryAdapter(Adapter):
    def __init__(self, threads: int) -> None:
        self.version = onnxruntime.__version__
        self._options = onnxruntime.SessionOptions()
        self._options.intra_op_num_threads = threads
        self._options.log_severity_level = _LOG_FATAL_ONLY

    def bind(self, operator: str, inputs: Sequence[Array], options: dict[str, Any]) -> Call:
        if operator not in _NODES:
            raise MissingOperatorError(operator)
        node = _NODES[operator](inputs[0].ndim, **options)
        named = [(f"input_{i}", array) for i, array in enumerate(inputs)]
        feeds, constants = dict(named[: node.fed_inputs]), dict(named[node.fed_inputs :])
        model = _build_model(node, feeds, constants, inputs[0].dtype)
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), self._options, providers=["CPUExecutionProvider"]
        )
        return Call(session.run, ["output"], feeds)

    def to_numpy(self, result: Any) -> Array:
        return np.asarray(result[0])

    def is_unsupported(self, error: Exception) -> bool:
        return super().is_unsupported(error) or "NOT_IMPLEMENTED" in str(error)


def _build_model(
    node: Node, feeds: dict[str, Array], constants: dict[str, Array], dtype: np.dtype[Any]
) -> ModelProto:
    element_type = helper.np_dtype_to_tensor_dtype
    graph = helper.make_graph(
        nodes=[helper.make_node(node.op_type, [*feeds, *constants], ["output"], **node.attributes)],
        name=node.op_type,
        inputs=[
            helper.make_tensor_value_info(name, element_type(array.dtype), array.shape)
            for name, array in feeds.items()
        ],
        outputs=[helper.make_tensor_value_info("output", element_type(dtype), None)],
        initializer=[numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    opsets = [helper.make_opsetid("", _OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)


def _window(ndim: int, stride: int, pad: int) -> dict[str, Any]:
    return {"strides": [stride] * (ndim - 2), "pads": [pad] * 2 * (ndim - 2)}


def _batch_norm(ndim: int, eps: float, axis: int) -> Node:
    if axis % ndim != 1:
        raise NotImplementedError("normalises only along axis 1")
    return Node("BatchNormalization", {"epsilon": eps})


def _pick(ndim: int, axis: int, keepdims: bool) -> Node:
    if not keepdims:
        raise NotImplementedError("GatherElements keeps the axis")
    return Node("GatherElements", {"axis": axis}, fed_inputs=2)


def _convolution(ndim: int, stride: int = 1, pad: int = 0, num_group: int = 1) -> Node:
    return Node("Conv", {**_window(ndim, stride, pad), "group": num_group})


def _deconvolution(ndim: int, stride: int = 1, pad: int = 0) -> Node:
    return Node("ConvTranspose", _window(ndim, stride, pad))


def _pooling(
    ndim: int, kernel: Sequence[int], pool_type: str, stride: int = 1, pad: int = 0
) -> Node:
    attributes = {**_window(ndim, stride, pad), "kernel_shape": kernel}
    if pool_type == "max":
        return Node("MaxPool", attributes)
    return Node("AveragePool", {**attributes, "count_include_pad": 1})


_NODES: dict[str, Callable[..., Node]] = {
    "activation": lambda ndim, act_type: Node(act_type.capitalize(), {}),
    "batch_norm": _batch_norm,
    "convolution": _convolution,
    "deconvolution": _deconvolution,
    "fully_connected": lambda ndim: Node("Gemm", {"transB": 1}),
    "log_softmax": lambda ndim, axis: Node("LogSoftmax", {"axis": axis}),
    "pick": _pick,
    "pooling": _pooling,
    "softmax": lambda ndim, axis: Node("Softmax", {"axis": axis}),
}
