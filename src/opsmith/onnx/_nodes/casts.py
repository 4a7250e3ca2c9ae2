"""Conversions between dtypes. NumPy does most; strings and the narrow types have rules to add."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.ffi import get_function
from opsmith.onnx._ir.dtypes import dtype_of
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.memory import in_memory_order
from opsmith.onnx._running.registry import Function, builds

_OWN_TO_NUMPY = 1  # A dtype's `isbuiltin`, which is 2 for those of `ml_dtypes`.
_LARGEST_FLOAT8 = {
    "float8_e4m3fn": 448.0,
    "float8_e4m3fnuz": 240.0,
    "float8_e5m2": 57344.0,
    "float8_e5m2fnuz": 57344.0,
}
_BITS_OF_NARROW = {
    "int2": 2,
    "uint2": 2,
    "int4": 4,
    "uint4": 4,
    "float4_e2m1fn": 4,
    "float6_e2m3fn": 6,
    "float6_e3m2fn": 6,
}
_EXPONENT_BIAS, _NAN_CODE = 127, 255  # Of float8_e8m0fnu, which is an exponent alone.
_SINGLE_AND_HALF = {np.dtype(np.float32), np.dtype(np.float16)}  # NumPy's own casts are scalar.
_MANY = 256

_cast = get_function("runtime.cast")


@builds("Cast", since=6)
def build_cast(node: Node, *, to: int, saturate: int = 1, round_mode: str = "up") -> Function:
    dtype, convert = dtype_of(to), _converter(saturate, round_mode)
    return lambda x: convert(x, dtype)


@builds("CastLike")
def build_cast_like(node: Node, *, saturate: int = 1, round_mode: str = "up") -> Function:
    convert = _converter(saturate, round_mode)
    return lambda x, like: convert(x, like.dtype)


def _converter(saturate: int, round_mode: str) -> Function:
    if round_mode not in ("up", "down", "nearest"):
        raise ValueError(f"round_mode must be 'up', 'down' or 'nearest', not {round_mode!r}")
    if saturate and round_mode == "up":
        return cast
    return partial(cast, saturate=bool(saturate), round_mode=round_mode)


def cast(x: Array, dtype: np.dtype[Any], saturate: bool = True, round_mode: str = "up") -> Array:
    """Convert as the node Cast does. `saturate` and `round_mode` are for the 8-bit floats."""
    source = x.dtype
    if source == dtype:
        return x
    if x.size >= _MANY and {source, dtype} == _SINGLE_AND_HALF:
        return in_memory_order(_cast, x, dtype, None)
    if source.kind in "OU":
        if dtype.kind in "OU":
            return x
        x = _from_strings(x, dtype)
    elif source.isbuiltin > _OWN_TO_NUMPY:
        # This is exact, and the narrow types have few casts between them.
        x = x.astype(np.int8 if "int" in source.name else np.float32)
    if dtype.kind in "OU":
        return _to_strings(x)
    if dtype.isbuiltin > _OWN_TO_NUMPY:
        if dtype.name == "float8_e8m0fnu":
            return _to_exponents(x, saturate, round_mode).view(dtype)
        if saturate and (largest := _LARGEST_FLOAT8.get(dtype.name)):
            x = np.clip(x.astype(np.result_type(x, np.float32), copy=False), -largest, largest)
    return x.astype(dtype, copy=False)


def _from_strings(x: Array, dtype: np.dtype[Any]) -> Array:
    texts = x.ravel().tolist()
    if "int" not in dtype.name:
        return np.array([float(text) for text in texts]).reshape(x.shape)
    # Like a cast between integers, this keeps the low bits.
    wrapped = [_parse_integer(text) % 2**64 for text in texts]
    return np.array(wrapped, np.uint64).view(np.int64).reshape(x.shape)


def _parse_integer(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        if not math.isfinite(number := float(text)):
            raise ValueError(f"could not convert string to an integer: {text!r}") from None
        return int(number)


def _to_strings(x: Array) -> Array:
    return np.array([_spell(number) for number in x.ravel().tolist()], object).reshape(x.shape)


def _spell(number: float) -> str:
    """As ONNX Runtime does."""
    if isinstance(number, int):
        return f"{number:d}"
    return f"{number:.8g}".replace("nan", "NaN").replace("inf", "INF")


def _to_exponents(x: Array, saturate: bool, round_mode: str) -> Array:
    size = np.abs(x.astype(np.float64))
    size = np.clip(size, 2.0**-_EXPONENT_BIAS, 2.0**_EXPONENT_BIAS if saturate else np.inf)
    fraction, exponent = np.frexp(size)  # The fraction is from 1/2 up to 1.
    rounds_up = {"up": fraction > 0.5, "nearest": fraction >= 0.75, "down": False}[round_mode]
    code = np.minimum(exponent - 1 + rounds_up + _EXPONENT_BIAS, _NAN_CODE)
    return np.where(np.isfinite(size), code, _NAN_CODE).astype(np.uint8)


@builds("BitCast")
def build_bit_cast(node: Node, *, to: int) -> Function:
    dtype = dtype_of(to)

    def bit_cast(x: Array) -> Array:
        if x.dtype.kind in "OU" or dtype.kind in "OU" or _bits(x.dtype) != _bits(dtype):
            raise TypeError(f"it needs numbers of one width, but got {x.dtype} and {dtype}")
        return np.asarray(x).view(dtype)

    return bit_cast


def _bits(dtype: np.dtype[Any]) -> int:
    return _BITS_OF_NARROW.get(dtype.name, 8 * dtype.itemsize)
