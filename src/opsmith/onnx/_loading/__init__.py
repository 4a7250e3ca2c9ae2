"""From a file to a graph."""

from __future__ import annotations

import os
from typing import Any

import onnx
from onnx import helper, numpy_helper

from opsmith.onnx._ir.graph import Graph, Node, Value, constant


def load(source: str | os.PathLike[str] | bytes) -> Graph:
    model = onnx.load_from_string(source) if isinstance(source, bytes) else onnx.load(source)
    versions = {each.domain.replace("ai.onnx", ""): each.version for each in model.opset_import}
    return _Scope(None, versions).read(model.graph)


class _Scope:
    def __init__(self, outer: _Scope | None, versions: dict[str, int]) -> None:
        self.outer, self.versions = outer, versions
        self.values: dict[str, Value] = {}
        self.captured: dict[Value, Value] = {}

    def find(self, name: str) -> Value:
        if name not in self.values and self.outer:
            outer = self.outer.find(name)
            if outer.constant is None:
                self.values[name] = self.captured[outer] = Value(name)
            else:
                self.values[name] = constant(outer.constant, name)
        return self.values[name]

    def read(self, proto: Any) -> Graph:
        for each in proto.initializer:
            self.values[each.name] = constant(numpy_helper.to_array(each), each.name)
        inputs = [Value(each.name) for each in proto.input if each.name not in self.values]
        self.values |= {value.name: value for value in inputs}
        for each in proto.input if not self.outer else ():
            value, tensor = self.values[each.name], each.type.tensor_type
            if value.constant is None and tensor.elem_type:
                value.dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type)
                if tensor.HasField("shape"):
                    sizes = [size.dim_value for size in tensor.shape.dim]
                    value.shape = tuple(size if size > 0 else object() for size in sizes)
        nodes = list(filter(None, map(self.read_node, proto.node)))
        graph = Graph(inputs, [self.find(each.name) for each in proto.output], nodes)
        for node in reversed(nodes):
            if not node.is_read():
                node.set_inputs([])
        return graph

    def read_node(self, proto: Any) -> Node | None:
        domain = proto.domain.replace("ai.onnx", "")
        attributes, scopes = {}, {}
        for each in proto.attribute:
            value = helper.get_attribute_value(each)
            if isinstance(value, onnx.GraphProto):
                scopes[each.name] = _Scope(self, self.versions)
                value = scopes[each.name].read(value)
            elif isinstance(value, onnx.TensorProto):
                value = numpy_helper.to_array(value)
            elif isinstance(value, bytes):
                value = value.decode()
            elif each.type == each.STRINGS:
                value = [text.decode() for text in value]
            attributes[each.name] = value
        if proto.op_type == "Constant" and "value" in attributes:
            self.values[proto.output[0]] = constant(attributes["value"], proto.output[0])
            return None
        captured = list(dict.fromkeys(each for scope in scopes.values() for each in scope.captured))
        for name, scope in scopes.items():
            attributes[name].inputs += [scope.captured.get(each) or Value() for each in captured]
        inputs = [self.find(name) if name else None for name in proto.input]
        op = f"{domain}.{proto.op_type}".lstrip(".")
        node = Node(op, [*inputs, *captured], len(proto.output), **attributes)
        node.version, node.captures = self.versions[domain], len(captured)
        node.origins, node.source = (f"{proto.op_type} {proto.name!r}",), proto
        for name, value in zip(proto.output, node.outputs, strict=True):
            value.name, self.values[name] = name, value
        return node
