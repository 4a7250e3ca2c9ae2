"""The types that a model declares for its inputs and outputs."""

from __future__ import annotations

from typing import NamedTuple

from opsmith.onnx._loading.protos import Proto, TensorProto

_ELEMENT_NAMES = {code: name.lower() for name, code in TensorProto.DataType.items()}


class Type(NamedTuple):
    kind: str = ""  # As ONNX Runtime spells it: tensor, seq, optional, map; or "" if undeclared.
    code: int = 0  # The element type of a tensor, or the key type of a map.
    shape: tuple[int | str | None, ...] | None = None  # A size, its name, or neither.
    inner: Type | None = None

    def __str__(self) -> str:
        element = [_ELEMENT_NAMES.get(self.code, str(self.code))] if self.code else []
        inner = [str(self.inner)] if self.inner else []
        return f"{self.kind}({','.join(element + inner)})" if self.kind else ""


def read_type(proto: Proto) -> Type:
    match proto.WhichOneof("value"):
        case "tensor_type" | "sparse_tensor_type" as field:
            tensor = getattr(proto, field)
            shape = tuple(map(_size, tensor.shape.dim)) if tensor.HasField("shape") else None
            return Type(field.removesuffix("_type"), tensor.elem_type, shape)
        case "sequence_type":
            return Type("seq", inner=read_type(proto.sequence_type.elem_type))
        case "optional_type":
            return Type("optional", inner=read_type(proto.optional_type.elem_type))
        case "map_type":
            return Type("map", proto.map_type.key_type, inner=read_type(proto.map_type.value_type))
    return Type()


def _size(dimension: Proto) -> int | str | None:
    if dimension.HasField("dim_value") and dimension.dim_value >= 0:
        return int(dimension.dim_value)
    return dimension.dim_param or None
