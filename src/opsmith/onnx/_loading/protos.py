"""The format's protobuf classes, without the rest of `onnx`, which can take a second to import."""

from __future__ import annotations

import os
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from typing import Any, TypeAlias

Proto: TypeAlias = Any


def _load_generated_module() -> Any:
    """Protobuf makes one class for a message, so `onnx` gets these too, whenever it is imported."""
    package = find_spec("onnx")
    path = os.path.join(os.path.dirname((package and package.origin) or ""), "onnx_ml_pb2.py")
    spec = spec_from_file_location("onnx.onnx_ml_pb2", path)
    if not (spec and spec.loader and os.path.isabs(path) and os.path.isfile(path)):
        return import_module("onnx.onnx_ml_pb2")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


_generated = _load_generated_module()
AttributeProto = _generated.AttributeProto
ModelProto = _generated.ModelProto
TensorProto = _generated.TensorProto
