"""Packed functions, called by name: opsmith's own, a C++ library's, and Python callables."""

from opsmith.ffi._registry import get_function, list_functions, load_library, register_function
from opsmith.ffi._signature import with_signature
from opsmith.ffi._tvm import register_with_tvm_ffi, to_tvm_ffi

__all__ = [
    "get_function",
    "list_functions",
    "load_library",
    "register_function",
    "register_with_tvm_ffi",
    "to_tvm_ffi",
    "with_signature",
]
