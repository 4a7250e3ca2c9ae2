"""Kinds of dtype. NumPy files the bfloat16 of `ml_dtypes` under no kind of number."""

from typing import Any

import numpy as np


def is_bfloat16(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "V" and dtype.type.__name__ == "bfloat16"


def kind_of(dtype: np.dtype[Any]) -> str:
    """Return `dtype.kind`, with "f" for bfloat16 too."""
    return "f" if is_bfloat16(dtype) else dtype.kind
