"""The other ways into an `npx` operator, which the FFI study times."""

from __future__ import annotations

import ctypes
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

import opsmith

from ...call import Call
from .c_interface import Library, Value, pack


def reroute(call: Call, route: str) -> Call:
    """Return the same call of the packed function, with every default spelled out."""
    name = f"npx.{call.function.__name__}"
    bound = inspect.signature(call.function).bind(*call.args, **call.kwargs)
    bound.apply_defaults()
    parameters = inspect.signature(opsmith.ffi.get_function(name)).parameters
    return _ROUTES[route](name, {each: bound.arguments.get(each) for each in parameters})


def _packed(name: str, arguments: dict[str, Any]) -> Call:
    return Call(opsmith.ffi.get_function(name), *arguments.values())


def _ctypes(name: str, arguments: dict[str, Any]) -> Call:
    """From NumPy arrays to a NumPy array."""
    library = Library(opsmith.get_library())
    return Call(library.call, library.find(name), *arguments.values())


def _ctypes_bare(name: str, arguments: dict[str, Any]) -> Call:
    """One foreign call, with its values packed beforehand and its result written to `out`."""
    library = Library(opsmith.get_library())
    function = library.find(name)
    out = np.zeros_like(library.call(function, *arguments.values()))
    values = (Value * len(arguments))(*map(pack, {**arguments, "out": out}.values()))
    count = ctypes.c_int32(len(values))
    return Call(library.symbols.opsmith_call, function, values, count, None).then(lambda _: out)


def _tvm_ffi(name: str, arguments: dict[str, Any]) -> Call:
    """From tvm-ffi's tensors and shapes to its tensor."""
    try:
        function = opsmith.ffi.to_tvm_ffi(name)
    except (ImportError, RuntimeError) as error:
        raise NotImplementedError(str(error)) from error
    import tvm_ffi

    def convert(argument: Any) -> Any:
        if isinstance(argument, np.ndarray):
            return tvm_ffi.from_dlpack(argument)
        return tvm_ffi.Shape(argument) if isinstance(argument, tuple) else argument

    return Call(function, *map(convert, arguments.values())).then(np.from_dlpack)


_ROUTES: dict[str, Callable[[str, dict[str, Any]], Call]] = {
    "packed": _packed,
    "ctypes": _ctypes,
    "ctypes-bare": _ctypes_bare,
    "tvm-ffi": _tvm_ffi,
}
