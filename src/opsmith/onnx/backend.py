"""The interface of `onnx.backend`, through which onnx's own test suite runs a runtime.

onnx.backend.test.BackendTest(opsmith.onnx.backend, __name__)
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, defs, helper
from onnx.backend import base

from opsmith.onnx._session import InferenceSession

__all__ = ["is_compatible", "prepare", "run", "run_model", "run_node", "supports_device"]


class _Prepared(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Take a dict, a list or the one input. Index the result by name or by position."""
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            names = [each.name for each in self.session.get_inputs()]
            if len(listed) > len(names):
                raise ValueError(f"run: the model has the inputs {names}, got {len(listed)} inputs")
            inputs = dict(zip(names, listed, strict=False))
        outputs = base.namedtupledict("Outputs", [each.name for each in self.session.get_outputs()])
        return outputs(*self.session.run(None, inputs))


def supports_device(device: str) -> bool:
    """Return whether it is the CPU."""
    return device.partition(":")[0] == "CPU"


def is_compatible(model: Any, device: str = "CPU", **kwargs: Any) -> bool:
    """Return whether the device is the CPU. A node that nobody has is refused by `prepare`."""
    return supports_device(device)


def prepare(model: Any, device: str = "CPU", **kwargs: Any) -> base.BackendRep:
    """Return an object with `run(inputs)`, for a ModelProto, a path or bytes."""
    if not supports_device(device):
        raise ValueError(f"prepare: device must be 'CPU', got {device!r}")
    content = model.SerializeToString() if isinstance(model, ModelProto) else model
    return _Prepared(InferenceSession(content, weights=kwargs.get("weights")))


def run_model(model: Any, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[Any, ...]:
    """Prepare a model, and run it once."""
    return prepare(model, device, **kwargs).run(inputs)


run = run_model  # ONNX Runtime's name for it.


def run_node(
    node: NodeProto, inputs: Any, device: str = "CPU", outputs_info: Any = None, **kwargs: Any
) -> tuple[Any, ...]:
    """Run one node on a value for each of its named inputs, at `opset_version` or the newest."""
    feed = inputs if isinstance(inputs, Mapping) else _by_name(node, inputs)
    declare = helper.make_empty_tensor_value_info
    outputs = [declare(name) for name in node.output if name]
    graph = helper.make_graph([node], "node", [declare(name) for name in feed], outputs)
    version = kwargs.get("opset_version") or _newest_opset(node)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid(node.domain, version)])
    return run_model(model, feed, device)


def _by_name(node: NodeProto, inputs: Any) -> dict[str, Any]:
    names = [name for name in node.input if name]
    listed = [inputs] if isinstance(inputs, np.ndarray) else inputs
    if len(listed) != len(names):
        raise ValueError(f"run_node: the node has the inputs {names}, got {len(listed)} inputs")
    return dict(zip(names, listed, strict=True))


def _newest_opset(node: NodeProto) -> int:
    if defs.has(node.op_type, node.domain):
        return defs.get_schema(node.op_type, node.domain).since_version
    return 1
