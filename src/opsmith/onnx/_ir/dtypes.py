"""NumPy's dtypes by TensorProto's type numbers."""

from __future__ import annotations

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

_IN_NUMPY = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    8: "object",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    14: "complex64",
    15: "complex128",
}
_IN_ML_DTYPES = {
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
    21: "uint4",
    22: "int4",
    23: "float4_e2m1fn",
    24: "float8_e8m0fnu",
    25: "uint2",
    26: "int2",
    27: "float6_e2m3fn",
    28: "float6_e3m2fn",
}


@cache
def dtype_of(code: int) -> np.dtype[Any]:
    """Strings are objects. `ml_dtypes` is slow to import, so only its own types do that."""
    if code in _IN_NUMPY:
        return np.dtype(_IN_NUMPY[code])
    if code in _IN_ML_DTYPES:
        scalar: type[np.generic] = getattr(import_module("ml_dtypes"), _IN_ML_DTYPES[code])
        return np.dtype(scalar)
    raise NotImplementedError(f"opsmith lacks the element type {code}")


def code_of(dtype: np.dtype[Any]) -> int:
    """Return the type number of a dtype, or 0 if it has none."""
    named = _IN_NUMPY | _IN_ML_DTYPES
    return next((code for code, name in named.items() if name == dtype.name), 0)
