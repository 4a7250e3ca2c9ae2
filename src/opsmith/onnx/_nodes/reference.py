"""One of our nodes, put back into protobuf for `onnx.reference`. Importing this is slow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import checker, defs, helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from opsmith.onnx._ir.graph import Graph, Node
from opsmith.onnx._running.program import Program
from opsmith.onnx._running.registry import Function

_OLDEST_OPSET = 7  # The reference ignores what older nodes did differently.
_OURS = "opsmith"


def is_unchanged_since(node: Node, opset: int) -> bool:
    if node.version > defs.onnx_opset_version() or not defs.has(node.op):
        return False
    return defs.get_schema(node.op, node.version).since_version <= opset


def check(node: Node, why: str) -> None:
    """Raise NotImplementedError unless the node is valid, and the reference has it."""
    domain, _, op = node.op.rpartition(".")
    try:
        if not domain and node.version > defs.onnx_opset_version():
            raise ValueError(f"onnx {onnx.__version__} ends at opset {defs.onnx_opset_version()}")
        if not defs.has(op, node.version, domain):
            raise ValueError("onnx does not define it")
        since = defs.get_schema(op, max(node.version, 0 if domain else _OLDEST_OPSET), domain)
        if since.since_version > node.version:
            raise ValueError(f"it changed by opset {_OLDEST_OPSET}; convert the model")
        proto = _as_function(node, node.op, node.attributes)
        context = checker.C.CheckerContext()
        context.ir_version = onnx.IR_VERSION
        context.opset_imports = {each.domain: each.version for each in proto.opset_import}
        checker.check_node(proto.node[0], context)
        ReferenceEvaluator(proto, new_ops=_subgraph_ops(_programs(node.attributes), ()))
    except Exception as error:
        reason = str(error).partition("\n")[0][:300]
        raise NotImplementedError(
            f"{op} of domain {domain or 'ai.onnx'!r}, opset {node.version}, is not supported: "
            f"{why}, and onnx's reference evaluator cannot run it either ({reason})"
        ) from None


def function(node: Node, op: str, attributes: dict[str, Any]) -> Function:
    proto, programs = _as_function(node, op, attributes), _programs(attributes)
    names, count = list(proto.node[0].input), len(node.outputs)

    def evaluated(*inputs: Any) -> Any:
        # An evaluator may keep state and write to its inputs, so each call has its own of both.
        evaluator = ReferenceEvaluator(proto, new_ops=_subgraph_ops(programs, inputs[len(names) :]))
        feed = {name: _fresh(each) for name, each in zip(names, inputs, strict=False) if name}
        results = tuple(map(_fresh, evaluator.run(None, feed, attributes={})))
        return results if count > 1 else results[0]

    return evaluated


def _fresh(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_fresh, value))
    if isinstance(value, np.ndarray | np.generic):
        return np.array(value, object if value.dtype.kind == "U" else None)
    return value


def _as_function(node: Node, name: str, attributes: dict[str, Any]) -> onnx.FunctionProto:
    """Unlike a graph, a function needs no types for its inputs."""
    domain, _, op = name.rpartition(".")
    own_inputs = node.inputs[: len(node.inputs) - node.captures]
    inputs = [f"x{at}" if value else "" for at, value in enumerate(own_inputs)]
    outputs = [f"y{at}" for at in range(len(node.outputs))]
    proto = helper.make_node(op, inputs, outputs, domain=domain)
    declared: dict[str, Any] = defs.get_schema(op, node.version, domain).attributes
    for key, value in attributes.items():
        if isinstance(value, Graph):
            value = _stand_in(key, len(value.inputs) - node.captures, len(value.outputs))
        elif isinstance(value, np.ndarray):
            value = numpy_helper.from_array(value)
        is_empty_list = isinstance(value, list) and not value and key in declared
        kind: Any = int(declared[key].type) if is_empty_list else None
        proto.attribute.append(helper.make_attribute(key, value, attr_type=kind))
    versions = {"": defs.onnx_opset_version(), _OURS: 1, domain: node.version}
    opsets = [helper.make_opsetid(*each) for each in versions.items()]
    return helper.make_function(_OURS, op, list(filter(None, inputs)), outputs, [proto], opsets)


def _stand_in(attribute: str, inputs: int, outputs: int) -> onnx.GraphProto:
    """Return a graph of one node, which calls our own program for that subgraph."""
    given = [f"{attribute}_x{at}" for at in range(inputs)]
    made = [f"{attribute}_y{at}" for at in range(outputs)]
    declare = helper.make_empty_tensor_value_info
    node = helper.make_node(attribute, given, made, domain=_OURS)
    return helper.make_graph([node], attribute, [*map(declare, given)], [*map(declare, made)])


def _programs(attributes: dict[str, Any]) -> dict[str, Program]:
    return {key: Program(value) for key, value in attributes.items() if isinstance(value, Graph)}


def _subgraph_ops(programs: dict[str, Program], captured: Sequence[Any]) -> list[type[OpRun]]:
    def run(self: Any, *inputs: Any) -> tuple[Any, ...]:
        return tuple(map(_fresh, self.program(*map(_fresh, inputs), *captured)))

    return [
        type(key, (OpRun,), {"op_domain": _OURS, "program": program, "_run": run})
        for key, program in programs.items()
    ]
