"""Prepared weights."""

from typing import Any, final

import numpy as np

from opsmith import _native
from opsmith._core.aliases import Array, Operand
from opsmith._core.convert import to_array
from opsmith._core.dtypes import kind_of


@final
class Weight:
    """An immutable copy of a layer's weight, which `prepare` makes."""

    __slots__ = ("_handle", "dtype", "shape")

    def __init__(self, handle: object, shape: tuple[int, ...], dtype: Any) -> None:
        self._handle, self.shape, self.dtype = handle, shape, np.dtype(dtype)

    @property
    def nbytes(self) -> int:
        """All the memory that it holds."""
        return int(_native.functions["npx.prepare.nbytes"](self._handle))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(_native.functions["npx.prepare.values"](self._handle, None), dtype)


def prepare(weight: Operand, dtype: str | None = None) -> Weight:
    """Return a copy of a weight that its layer packs once, and not in every call."""
    array = to_array(weight, "prepare", "weight")
    own = array.dtype if kind_of(array.dtype) == "f" else np.float64
    handle = _native.functions["npx.prepare"](array, dtype, None)
    return Weight(handle, array.shape, own if dtype is None else np.float32)


_native.set_weight_type(Weight)
