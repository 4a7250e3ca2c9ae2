"""From a file to a graph. The file is untrusted, and each module states the limits that it sets."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from opsmith.onnx._ir.dtypes import dtype_of
from opsmith.onnx._ir.graph import Graph, Value
from opsmith.onnx._loading.files import Source
from opsmith.onnx._loading.graphs import GraphReader, initializers_of
from opsmith.onnx._loading.protos import Proto
from opsmith.onnx._loading.tensors import Tensors
from opsmith.onnx._loading.types import Type, read_type
from opsmith.onnx._loading.wire import parse

_FIRST_IR_WITH_OVERRIDES = 4  # Before it, every initializer had to be listed as an input.


class ModelMetadata(NamedTuple):
    """What the model's file says about it."""

    producer_name: str
    graph_name: str
    graph_description: str
    domain: str
    description: str
    version: int
    custom_metadata_map: dict[str, str]


class Interface(NamedTuple):
    inputs: dict[str, Type]  # In the order of the graph's.
    outputs: list[tuple[str, Type]]  # A name may come twice.
    overridable: dict[str, Type]  # The initializers that a feed may replace.
    metadata: ModelMetadata


def load(source: Source, overridden: Collection[str] = ()) -> tuple[Graph, Interface]:
    """The `overridden` initializers become inputs. Nothing that is returned holds a message."""
    try:
        model = parse(source.model)
        interface = _interface(model, overridden)
        inputs = [_input(name, declared) for name, declared in interface.inputs.items()]
        return GraphReader(model, Tensors(source)).read(inputs), interface
    except ValueError as error:
        name = repr(source.path) if source.path else "the model"
        raise ValueError(f"cannot load {name}: {error}") from None


def _interface(model: Proto, overridden: Collection[str]) -> Interface:
    graph = model.graph
    initializers = initializers_of(graph)
    inputs: dict[str, Type] = {}
    overridable = {}
    for each in graph.input:
        if each.name in inputs:
            raise ValueError(f"the input {each.name!r} is declared twice")
        if each.name not in initializers or each.name in overridden:
            inputs[each.name] = read_type(each.type)
        elif model.ir_version >= _FIRST_IR_WITH_OVERRIDES:
            overridable[each.name] = read_type(each.type)
    metadata = ModelMetadata(
        model.producer_name,
        graph.name,
        graph.doc_string,
        model.domain,
        model.doc_string,
        model.model_version if model.HasField("model_version") else 2**63 - 1,  # ONNX Runtime's.
        {each.key: each.value for each in model.metadata_props},
    )
    outputs = [(each.name, read_type(each.type)) for each in graph.output]
    return Interface(inputs, outputs, overridable, metadata)


def _input(name: str, declared: Type) -> Value:
    """Its facts are those that each feed is checked for. Equal names of sizes are not."""
    value = Value(name)
    if declared.kind == "tensor":
        value.dtype = dtype_of(declared.code) if declared.code else None
        if declared.shape is not None:
            value.shape = tuple(size if type(size) is int else object() for size in declared.shape)
    return value
