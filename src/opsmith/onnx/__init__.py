"""Run trained ONNX models, through ONNX Runtime's interface.

import opsmith.onnx as ort
outputs = ort.InferenceSession("model.onnx").run(None, {"x": image})
"""

from importlib import import_module as _import_module
from importlib.util import find_spec as _find_spec
from types import ModuleType as _ModuleType

if _find_spec("onnx") is None:
    raise ImportError("opsmith.onnx needs the 'onnx' extra: pip install 'opsmith[onnx]'")

from opsmith.onnx._options import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from opsmith.onnx._session import InferenceSession

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "RunOptions",
    "SessionOptions",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]


def __getattr__(name: str) -> _ModuleType:
    # It imports the whole of `onnx`, which a session does without.
    if name == "backend":
        return _import_module("opsmith.onnx.backend")
    raise AttributeError(f"module 'opsmith.onnx' has no attribute {name!r}")
