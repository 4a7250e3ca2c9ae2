"""A model's inputs and outputs, as ONNX Runtime describes them."""

from __future__ import annotations

from collections.abc import Iterable

from opsmith.onnx._ir.dtypes import code_of
from opsmith.onnx._ir.graph import Graph, Size, Value
from opsmith.onnx._loading import Interface
from opsmith.onnx._loading.types import Type


class NodeArg:
    """An input or an output.

    Attributes:
        name: Its name.
        type: Such as `'tensor(float)'` or `'seq(tensor(int64))'`.
        shape: For each axis its size, the size's name, or None. It is empty if the rank is unknown.
    """

    def __init__(self, name: str, declared: Type) -> None:
        tensor = declared.inner if declared.kind == "optional" and declared.inner else declared
        self.name, self.type, self.shape = name, str(declared), list(tensor.shape or ())

    def __repr__(self) -> str:
        return f"NodeArg(name={self.name!r}, type={self.type!r}, shape={self.shape})"


def described(pairs: Iterable[tuple[str, Type]]) -> list[NodeArg]:
    return [NodeArg(name, declared) for name, declared in pairs]


def inferred_outputs(interface: Interface, graph: Graph) -> list[tuple[str, Type]]:
    """Return the outputs' declarations, with the gaps filled by what the passes found out."""
    size_names: dict[Size, int | str | None] = {}
    for value, declared in zip(graph.inputs, interface.inputs.values(), strict=True):
        size_names.update(zip(value.shape or (), declared.shape or (), strict=False))
    return [
        (name, _inferred(declared, value, size_names))
        for (name, declared), value in zip(interface.outputs, graph.outputs, strict=True)
    ]


def _inferred(declared: Type, value: Value, size_names: dict[Size, int | str | None]) -> Type:
    if not declared.kind and value.dtype is not None:
        declared = Type("tensor", code_of(value.dtype))
    if declared.kind != "tensor" or value.shape is None:
        return declared
    found = tuple(size if isinstance(size, int) else size_names.get(size) for size in value.shape)
    if declared.shape is None:
        return declared._replace(shape=found)
    if len(declared.shape) != len(found):
        return declared
    sizes = [
        size if stated is None or (isinstance(stated, str) and isinstance(size, int)) else stated
        for stated, size in zip(declared.shape, found, strict=True)
    ]
    return declared._replace(shape=tuple(sizes))
