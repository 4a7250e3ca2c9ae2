"""`opsmith.h` through ctypes, as a program in another language would bind it."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_double, c_int32, c_int64, c_uint8, c_uint64, c_void_p
from typing import Any

import numpy as np

NONE, BOOL, INT, FLOAT, TEXT, INTS, TENSOR = range(7)
_CODES = {"i": 0, "u": 1, "f": 2, "b": 6}
_KINDS = {code: kind for kind, code in _CODES.items()}
_CPU = 1
_ERRORS = {1: TypeError, 2: ValueError, 3: IndexError, 4: IndexError, 5: MemoryError}


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class OwnedTensor(ctypes.Structure):
    _fields_ = (
        ("version", c_uint64),
        ("manager_ctx", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("dl_tensor", Tensor),
    )


class Content(ctypes.Union):
    _fields_ = (
        ("integer", c_int64),
        ("real", c_double),
        ("text", c_char_p),
        ("integers", POINTER(c_int64)),
        ("tensor", POINTER(Tensor)),
    )


class Value(ctypes.Structure):
    _fields_ = (("type", c_int32), ("count", c_int32), ("content", Content))


class Result(ctypes.Structure):
    _fields_ = (("value", Value), ("count", c_int32), ("tensors", POINTER(OwnedTensor) * 8))


def describe(array: Any) -> Tensor:
    integers = c_int64 * array.ndim
    steps = integers(*(stride // array.itemsize for stride in array.strides))
    dtype = _CODES[array.dtype.kind], 8 * array.itemsize, 1
    return Tensor(array.ctypes.data, _CPU, 0, array.ndim, *dtype, integers(*array.shape), steps)


def pack(argument: Any) -> Value:
    """Return a value that borrows an array's memory, and keeps the rest alive."""
    if argument is None:
        return Value(NONE)
    if isinstance(argument, np.ndarray):
        argument = describe(argument)
    if isinstance(argument, Tensor):
        return Value(TENSOR, 0, Content(tensor=ctypes.pointer(argument)))
    if isinstance(argument, int):
        return Value(BOOL if isinstance(argument, bool) else INT, 0, Content(argument))
    if isinstance(argument, float):
        return Value(FLOAT, 0, Content(real=argument))
    if isinstance(argument, str):
        return Value(TEXT, 0, Content(text=argument.encode()))
    return Value(INTS, len(argument), Content(integers=(c_int64 * len(argument))(*argument)))


def _copy_out(tensor: Tensor) -> Any:
    array = np.empty(tensor.shape[: tensor.ndim], f"{_KINDS[tensor.code]}{tensor.bits // 8}")
    ctypes.memmove(array.ctypes.data, tensor.data, array.nbytes)
    return array


def _unpack(result: Result) -> Any:
    arrays = [each and _copy_out(each[0].dl_tensor) for each in result.tensors[: result.count]]
    if arrays:
        found = tuple(each if isinstance(each, np.ndarray) else None for each in arrays)
        return found if len(found) > 1 else found[0]
    kind, content = result.value.type, result.value.content
    if kind == TEXT:
        return content.text.decode()
    return {BOOL: bool(content.integer), INT: content.integer, FLOAT: content.real}.get(kind)


class Library:
    def __init__(self, path: str) -> None:
        self.symbols = ctypes.CDLL(path)
        self.symbols.opsmith_get_function.restype = c_void_p
        self.symbols.opsmith_last_error.restype = c_char_p

    def find(self, name: str) -> c_void_p:
        function = self.symbols.opsmith_get_function(name.encode())
        if not function:
            raise ValueError(self.symbols.opsmith_last_error().decode())
        return c_void_p(function)

    def call(self, function: c_void_p, *arguments: Any) -> Any:
        """Return NumPy arrays, with None for one that went to `out`, or a plain value."""
        values = (Value * len(arguments))(*map(pack, arguments))
        result = Result()
        status = self.symbols.opsmith_call(function, values, len(values), ctypes.byref(result))
        if status:
            raise _ERRORS.get(status, RuntimeError)(self.symbols.opsmith_last_error().decode())
        try:
            return _unpack(result)
        finally:
            self.symbols.opsmith_release(ctypes.byref(result))
