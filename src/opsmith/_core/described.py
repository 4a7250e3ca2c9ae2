"""Arrays that are only a shape and a dtype.

An operator that is given one runs its checks, computes nothing, and describes its results. So Dask
and devices need no checks of their own.
"""

from typing import Any

import numpy as np


class Described:
    __slots__ = ("dtype", "shape")

    def __init__(self, shape: tuple[int, ...], dtype: Any) -> None:
        self.shape = tuple(shape)
        self.dtype: np.dtype[Any] = np.dtype(dtype)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"Described({self.shape}, {self.dtype})"
