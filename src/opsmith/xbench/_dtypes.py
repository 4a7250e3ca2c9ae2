"""NumpyXBench's names for sets of dtypes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from opsmith._core.convert import DTYPE_ERRORS
from opsmith.bench._errors import UsageError, unknown_name
from opsmith.bench._selection import DTYPES

Dtypes = DTypeLike | Sequence[DTypeLike]

REAL_TYPES = ("float32", "float64", "float16")
ALL_TYPES = (*REAL_TYPES, "uint8", "int8", "int32", "int64")
_SETS = {
    "RealTypes": REAL_TYPES,
    "real_types": REAL_TYPES,
    "AllTypes": ALL_TYPES,
    "all_types": ALL_TYPES,
}


def dtype_names(dtypes: Dtypes) -> list[str]:
    """Spell out a set's name, one dtype or a list of either."""
    names: list[str] = []
    items: Sequence[Any] = dtypes if isinstance(dtypes, list | tuple) else [dtypes]
    for item in items:
        names += _SETS[item] if isinstance(item, str) and item in _SETS else [dtype_name(item)]
    if not names:
        raise UsageError("dtypes is empty. Give 'RealTypes', 'AllTypes' or a list of dtypes.")
    return list(dict.fromkeys(names))


def dtype_name(dtype: DTypeLike) -> str:
    try:
        name = "None" if dtype is None else np.dtype(dtype).name  # NumPy takes None for float64.
    except DTYPE_ERRORS:
        name = str(dtype)
    if name not in DTYPES:
        raise unknown_name("dtype", name, [*DTYPES, *_SETS])
    return name
