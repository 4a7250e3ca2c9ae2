"""Kinds of dtype, and casts. NumPy files the bfloat16 of `ml_dtypes` under no kind of number."""

from typing import Any, cast

import numpy as np

from opsmith._core.aliases import Array
from opsmith._native import functions

_WORTH_A_NATIVE_CAST = 1024


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "V" and dtype.type.__name__ == "bfloat16"


def kind_of(dtype: np.dtype[Any]) -> str:
    """Return `dtype.kind`, with "f" for bfloat16 too."""
    return "f" if is_bfloat16(dtype) else dtype.kind


def is_real(dtype: np.dtype[Any]) -> bool:
    """Whether operators take it: bool, an integer, or a float of up to 64 bits."""
    return (dtype.kind in "biuf" and dtype.itemsize <= 8) or is_bfloat16(dtype)


def promote(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """Return the dtype of a result that is computed from such operands, as native code does."""
    floats = {dtype for dtype in dtypes if kind_of(dtype) == "f"}
    if len(floats) == 1:
        return floats.pop()
    is_single = floats and all(dtype.itemsize < 8 for dtype in floats)
    return np.dtype(np.float32 if is_single else np.float64)


def working_dtype(result: np.dtype[Any]) -> np.dtype[Any]:
    """Return the dtype in which a float result is computed."""
    return np.dtype(np.float32 if result.itemsize < 8 else np.float64)


def as_floats(array: Array, dtype: Any) -> Array:
    """Return `array.astype(dtype, "C", copy=False)`, whose own loops are scalar."""
    if array.dtype == dtype and array.flags.c_contiguous:
        return array
    wanted = np.dtype(dtype)
    sizes = {each.itemsize for each in (array.dtype, wanted) if kind_of(each) == "f"}
    is_native = kind_of(array.dtype) == kind_of(wanted) == "f" and max(sizes) in (4, 8)
    if is_native and wanted.isnative and array.size >= _WORTH_A_NATIVE_CAST:
        return cast("Array", functions["runtime.cast"](array, wanted, None))
    return array.astype(wanted, "C")
