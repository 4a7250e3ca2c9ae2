"""From a GraphProto to a `Graph`, with its constants read and its functions inlined."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any

import numpy as np

from opsmith.onnx._ir.graph import Graph, Node, Value, constant
from opsmith.onnx._loading.order import in_order, label
from opsmith.onnx._loading.protos import AttributeProto, Proto
from opsmith.onnx._loading.scopes import Call, Frame, Scope
from opsmith.onnx._loading.tensors import Tensors, strings
from opsmith.onnx._loading.types import read_type

MAX_SUBGRAPH_DEPTH = 30
MAX_CALL_DEPTH = 50
# What all the calls of functions may expand to. Large tensors are shared, and do not count.
MAX_INLINED_NODES = 100_000
MAX_INLINED_BYTES = 32 << 20

# An unnamed output of these still has a place among the others.
_VARIADIC = frozenset(["If", "Loop", "Scan", "SequenceMap", "Split"])
_CONSTANT_DTYPES = {
    ("value", AttributeProto.TENSOR): None,
    ("sparse_value", AttributeProto.SPARSE_TENSOR): None,
    ("value_float", AttributeProto.FLOAT): np.float32,
    ("value_floats", AttributeProto.FLOATS): np.float32,
    ("value_int", AttributeProto.INT): np.int64,
    ("value_ints", AttributeProto.INTS): np.int64,
    ("value_string", AttributeProto.STRING): object,
    ("value_strings", AttributeProto.STRINGS): object,
}
_PLAIN_ATTRIBUTES: dict[int, Callable[[Proto], Any]] = {
    AttributeProto.FLOAT: attrgetter("f"),
    AttributeProto.INT: attrgetter("i"),
    AttributeProto.STRING: lambda attribute: attribute.s.decode(errors="surrogateescape"),
    AttributeProto.FLOATS: lambda attribute: attribute.floats[:],
    AttributeProto.INTS: lambda attribute: attribute.ints[:],
    AttributeProto.STRINGS: lambda attribute: strings(attribute.strings).tolist(),
    AttributeProto.TYPE_PROTO: lambda attribute: read_type(attribute.tp),
}


def initializers_of(graph: Proto) -> dict[str, Proto]:
    sparse = {each.values.name: each for each in graph.sparse_initializer}
    return sparse | {each.name: each for each in graph.initializer}


class GraphReader:
    def __init__(self, model: Proto, tensors: Tensors) -> None:
        self._model, self._tensors = model, tensors
        self._opsets = _opsets(model)
        self._functions = {
            (_domain(each), each.name, each.overload): each for each in model.functions
        }
        self._call_depth = self._inlined_nodes = self._inlined_bytes = 0

    def read(self, inputs: list[Value]) -> Graph:
        """Return the model's graph. An initializer that is named as one of `inputs` gives way."""
        return self._graph(self._model.graph, inputs, Scope(Frame(), Call(self._opsets)))

    def _graph(self, proto: Proto, inputs: list[Value], scope: Scope) -> Graph:
        initializers = initializers_of(proto)
        for value in inputs:
            initializers.pop(value.name, None)
            scope.define(value.name, value)
        for name, tensor in initializers.items():
            scope.define(name, constant(self._tensors.read(tensor, name), name))
        self._nodes(proto.node, scope)
        outputs = []
        for each in proto.output:
            if not (output := each.name in scope and scope.find(each.name)):
                raise ValueError(f"nothing defines the output {each.name!r}")
            outputs.append(output)
        graph = Graph(inputs, outputs, scope.frame.nodes)
        for node in reversed(scope.frame.nodes):
            if not node.is_read():
                node.set_inputs([])
        return graph

    def _nodes(self, protos: Iterable[Proto], scope: Scope) -> None:
        for proto in in_order(protos, scope):
            if self._call_depth:
                self._count_inlined(proto, nodes=1)
            domain, op = _domain(proto), proto.op_type
            if self._functions and (called := self._functions.get((domain, op, proto.overload))):
                self._inline(called, proto, scope)
            elif op == "Constant" and not domain:
                self._constant(proto, scope)
            else:
                self._node(proto, domain, op, scope)

    def _node(self, proto: Proto, domain: str, op: str, scope: Scope) -> None:
        origin = label(proto, scope.call.prefix)
        if domain == "opsmith" or "." in str(op):
            raise ValueError(f"node {origin} of domain {domain!r} has a name that is reserved")
        # As in ONNX Runtime, other domains need no import.
        version = scope.call.opsets.get(domain, 1 if domain else 0)
        if version < 1:
            raise ValueError(f"node {origin} has no opset, so the file may be truncated")
        attributes, frames = self._attributes(proto, scope)
        inputs = list(map(scope.find, proto.input[:]))
        captured = _capture(attributes, frames) if frames else []
        names = proto.output[:]
        while names and not names[-1] and op not in _VARIADIC:
            names.pop()
        node = Node(f"{domain}.{op}" if domain else str(op), inputs + captured, len(names))
        node.attributes, node.version = attributes, version
        node.captures, node.origins = len(captured), (origin,)
        for name, value in zip(names, node.outputs, strict=True):
            value.name = name
            scope.define(name, value)
        scope.frame.nodes.append(node)

    def _constant(self, proto: Proto, scope: Scope) -> None:
        attributes, names = list(self._resolved(proto, scope)), proto.output[:]
        if len(attributes) != 1 or len(names) != 1:
            raise ValueError(f"node {label(proto)} must have one attribute and one output")
        key, attribute, _ = attributes[0]
        if (form := (key, attribute.type)) not in _CONSTANT_DTYPES:
            raise ValueError(f"node {label(proto)} cannot have such an attribute as {key!r}")
        content = np.asarray(self._content(attribute, proto), _CONSTANT_DTYPES[form])
        scope.define(names[0], constant(content, names[0]))

    def _attributes(self, proto: Proto, scope: Scope) -> tuple[dict[str, Any], dict[str, Frame]]:
        """Return a node's attributes, and the frames of those that are subgraphs."""
        attributes, frames = {}, {}
        for name, attribute, home in self._resolved(proto, scope):
            if attribute.type == AttributeProto.GRAPH:
                frames[name] = Frame(scope.frame)
                inner = Scope(frames[name], (home or scope).call, home)
                attributes[name] = self._subgraph(attribute.g, inner, proto)
            else:
                attributes[name] = self._content(attribute, proto)
        return attributes, frames

    def _content(self, attribute: Proto, node: Proto) -> Any:
        kind = attribute.type
        if read := _PLAIN_ATTRIBUTES.get(kind):
            return read(attribute)
        if kind not in (AttributeProto.TENSOR, AttributeProto.SPARSE_TENSOR):
            raise ValueError(
                f"node {label(node)}: its attribute {attribute.name!r} is of type "
                f"{AttributeProto.AttributeType.Name(kind)}, which no known node takes"
            )
        tensor = attribute.t if kind == AttributeProto.TENSOR else attribute.sparse_tensor
        array = self._tensors.read(tensor, "".join(map(str, node.output[:1])))
        array.flags.writeable = False
        return array

    def _resolved(self, proto: Proto, scope: Scope) -> Iterator[tuple[str, Proto, Scope | None]]:
        """Follow references to a function's attributes. One that the call lacks is left out."""
        for attribute in proto.attribute[:]:
            if not (reference := attribute.ref_attr_name):
                yield attribute.name, attribute, scope
            elif reference in scope.call.attributes:
                target, home = scope.call.attributes[reference]
                self._count_inlined(proto, size=target.ByteSize())
                yield attribute.name, target, home

    def _subgraph(self, proto: Proto, scope: Scope, node: Proto) -> Graph:
        if scope.frame.depth > MAX_SUBGRAPH_DEPTH:
            raise ValueError(
                f"node {label(node)}: subgraphs are nested over {MAX_SUBGRAPH_DEPTH} deep"
            )
        initializers = initializers_of(proto)
        inputs = [Value(each.name) for each in proto.input if each.name not in initializers]
        graph = self._graph(proto, inputs, scope)
        given = [each for each in proto.input if each.name not in initializers]
        graph.declared_inputs = list(map(_declaration, given))
        graph.declared_outputs = list(map(_declaration, proto.output))
        return graph

    def _inline(self, function: Proto, proto: Proto, scope: Scope) -> None:
        if self._call_depth == MAX_CALL_DEPTH:
            raise ValueError(
                f"node {label(proto)}: functions are recursive, "
                f"or nested over {MAX_CALL_DEPTH} deep"
            )
        if len(proto.input) > len(function.input) or len(proto.output) > len(function.output):
            raise ValueError(f"node {label(proto)} has more inputs or outputs than its function")
        self._count_inlined(proto, size=function.ByteSize())
        attributes: dict[str, tuple[Proto, Scope | None]]
        attributes = {each.name: (each, None) for each in function.attribute_proto}
        attributes |= {name: (each, home) for name, each, home in self._resolved(proto, scope)}
        prefix = f"{scope.call.prefix}{proto.name or proto.op_type}/"[-200:]
        body = Scope(scope.frame, Call(self._opsets | _opsets(function), attributes, prefix))
        given = map(scope.find, proto.input)
        for name in function.input:
            body.define(name, next(given, None))
        self._call_depth += 1
        self._nodes(function.node, body)
        self._call_depth -= 1
        for name, inner in zip(proto.output, function.output, strict=False):
            if name:
                scope.define(name, body.find(inner))

    def _count_inlined(self, proto: Proto, nodes: int = 0, size: int = 0) -> None:
        self._inlined_nodes += nodes
        self._inlined_bytes += size
        if self._inlined_nodes > MAX_INLINED_NODES or self._inlined_bytes > MAX_INLINED_BYTES:
            raise ValueError(
                f"node {label(proto)}: functions expand to over {MAX_INLINED_NODES} nodes or "
                f"{MAX_INLINED_BYTES >> 20} MiB"
            )


def _capture(attributes: dict[str, Any], frames: dict[str, Frame]) -> list[Value]:
    """Give each of a node's subgraphs an input for every outer value that any of them reads."""
    pairs = (pair for frame in frames.values() for pair in frame.captured.items())
    captured = list(dict.fromkeys(outer for outer, inner in pairs if inner.readers))
    for name, frame in frames.items():
        attributes[name].inputs += [frame.captured.get(each) or Value() for each in captured]
    return captured


def _declaration(proto: Proto) -> tuple[int, Any]:
    declared = read_type(proto.type)
    return (declared.code, declared.shape) if declared.kind == "tensor" else (0, None)


def _domain(proto: Proto) -> str:
    domain: str = proto.domain
    return "" if domain == "ai.onnx" else domain


def _opsets(proto: Proto) -> dict[str, int]:
    return {_domain(each): each.version for each in proto.opset_import}
