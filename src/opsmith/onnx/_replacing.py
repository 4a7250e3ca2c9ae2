"""`replace_onnxruntime`, for programs that import ONNX Runtime themselves."""

from __future__ import annotations

import sys
import warnings
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from typing import Any

from opsmith.onnx._feeds import InvalidArgument

_NAME = "onnxruntime"
_CAPI_MODULES = ("_pybind_state", "onnxruntime_inference_collection", "onnxruntime_pybind11_state")
# What a client catches, so as to catch what we raise in the same case. A node may fail in any way.
_ERRORS = {
    "Fail": Exception,
    "InvalidArgument": InvalidArgument,
    "InvalidGraph": ValueError,
    "InvalidProtobuf": ValueError,
    "NoSuchFile": FileNotFoundError,
    "NotImplemented": NotImplementedError,
    "RuntimeException": Exception,
}
_NEVER_RAISED = ("EPFail", "EngineError", "ModelLoaded", "NoModel", "NotFound")


def replace_onnxruntime() -> None:
    """Make `import onnxruntime` give this module, whether or not ONNX Runtime is installed.

    Call it before importing the client, in each process that does.
    """
    ours: Any = sys.modules["opsmith.onnx"]
    if (theirs := sys.modules.get(_NAME)) is ours:
        return
    if theirs is not None:
        warnings.warn(
            "onnxruntime is imported already, and the modules that imported it keep it",
            RuntimeWarning,
            stacklevel=2,
        )
    for name in [name for name in sys.modules if name.startswith(f"{_NAME}.")]:
        del sys.modules[name]
    contents = {name: getattr(ours, name) for name in ours.__all__} | _ERRORS
    contents |= {name: type(name, (Exception,), {}) for name in _NEVER_RAISED}
    inner = {name: _add_module(f"capi.{name}", contents) for name in _CAPI_MODULES}
    ours.capi = _add_module("capi", inner)
    sys.modules[_NAME] = ours


def _add_module(name: str, contents: dict[str, Any]) -> Any:
    module = module_from_spec(ModuleSpec(f"{_NAME}.{name}", None, is_package=True))
    vars(module).update(contents)
    sys.modules[module.__name__] = module
    return module
