"""The operators that NumPy leaves out, on plain NumPy arrays.

`onnx` runs trained models. `npx` holds the neural-network operators and the sorts, `binary` the
packed-bit layers and search, `kernels` your own kernels and `bench` the benchmark.
`np` is NumPy itself.
"""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType
from typing import TYPE_CHECKING as _TYPE_CHECKING

import numpy as np

from opsmith import _dask, ffi
from opsmith._core import threadpoolctl as _threadpoolctl
from opsmith._core.paths import get_include, get_library
from opsmith._core.runtime import get_isa, get_num_threads, list_isas, set_num_threads
from opsmith._core.vjp import vjp
from opsmith._core.weights import Weight, prepare
from opsmith.devices import list_devices, to_device

if _TYPE_CHECKING:
    from opsmith import binary, npx

__version__ = "0.1.0"
__all__ = [
    "Weight",
    "binary",
    "ffi",
    "get_include",
    "get_isa",
    "get_library",
    "get_num_threads",
    "list_devices",
    "list_isas",
    "np",
    "npx",
    "prepare",
    "set_num_threads",
    "to_device",
    "vjp",
]

_dask.register()
_threadpoolctl.register_when_imported(__version__)


def __getattr__(name: str) -> _ModuleType:
    # Loaded on first use, so that importing opsmith costs no more than NumPy.
    if name in ("autograd", "bench", "binary", "kernels", "npx", "onnx", "xbench"):
        return _import_module(f"opsmith.{name}")
    raise AttributeError(f"module 'opsmith' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
