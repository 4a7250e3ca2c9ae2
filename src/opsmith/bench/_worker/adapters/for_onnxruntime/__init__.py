"""ONNX Runtime: a graph of one node, whose weights are constants that it may prepare once."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnxruntime
from onnx import ModelProto, defs, helper, numpy_helper

from ...call import Binder, Call
from ...wire import Array
from ..base import Adapter, find_in
from ..models import as_answer
from . import boxes, nodes, recurrent, resizing
from .nodes import Node

_OPSET = 18
_IR_VERSION = 9
_LOG_FATAL_ONLY = 4
_NPX = {**nodes.NPX, **boxes.NPX, **recurrent.NPX, **resizing.NPX}


class OnnxAdapter(Adapter):
    has_own_arrays = False

    def __init__(self, threads: int, device: str) -> None:
        super().__init__(threads, device)
        self.version = onnxruntime.__version__
        self._options = onnxruntime.SessionOptions()
        self._options.intra_op_num_threads = threads
        self._options.log_severity_level = _LOG_FATAL_ONLY

    def find_by_name(self, name: str) -> Binder:
        return self._binder_of(find_in(nodes.NUMPY, name))

    def find_npx(self, operator: str) -> Binder:
        return self._binder_of(find_in(_NPX, operator))

    def find_elementwise(self, operator: str) -> Binder:
        op_type = nodes.onnx_name(operator)
        try:
            defs.get_schema(op_type, _OPSET)
        except defs.SchemaError:
            return super().find_elementwise(operator)
        return self._binder_of(nodes.plain(op_type))

    def bind_model(self, call: Mapping[str, Any], feed: dict[str, Array]) -> Call:
        providers = ["CPUExecutionProvider"]
        session = onnxruntime.InferenceSession(call["model"], self._options, providers=providers)
        return Call(session.run, None, feed).then(as_answer)

    def is_unsupported(self, error: Exception) -> bool:
        lacks_dtype = any(sign in str(error) for sign in ("NOT_IMPLEMENTED", "Type Error"))
        return lacks_dtype or super().is_unsupported(error)

    def peak_bytes(self, run: Callable[[], Any]) -> int | None:
        return None  # A session's arena keeps what its first call needed, and shows nothing.

    def _binder_of(self, make_node: Callable[..., Node]) -> Binder:
        return lambda *args, **kwargs: self._bind(make_node(*args, **kwargs))

    def _bind(self, node: Node) -> Call:
        feeds = {f"input_{i}": np.asarray(array) for i, array in enumerate(node.inputs)}
        constants = {f"constant_{i}": np.asarray(array) for i, array in enumerate(node.constants)}
        session = onnxruntime.InferenceSession(
            _build_model(node, feeds, constants).SerializeToString(),
            self._options,
            providers=["CPUExecutionProvider"],
        )
        return Call(session.run, ["output"], feeds).then(node.to_answer)


def _build_model(node: Node, feeds: dict[str, Array], constants: dict[str, Array]) -> ModelProto:
    if any(array.dtype.kind not in "biuf" for array in feeds.values()):
        raise NotImplementedError("computes only with real numbers")
    element_type = helper.np_dtype_to_tensor_dtype
    graph = helper.make_graph(
        nodes=[helper.make_node(node.op_type, [*feeds, *constants], ["output"], **node.attributes)],
        name=node.op_type,
        inputs=[
            helper.make_tensor_value_info(name, element_type(array.dtype), array.shape)
            for name, array in feeds.items()
        ],
        outputs=[helper.make_empty_tensor_value_info("output")],
        initializer=[numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    opsets = [helper.make_opsetid("", _OPSET)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)
