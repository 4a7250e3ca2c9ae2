"""Types that the public signatures share."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike


class DLPackTensor(Protocol):
    def __dlpack_device__(self) -> Any: ...


Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Operand: TypeAlias = ArrayLike | DLPackTensor
PerAxis: TypeAlias = int | Sequence[int]
Shape: TypeAlias = tuple[int, ...]
# Every argument of a call, by name.
Arguments: TypeAlias = dict[str, Any]
Decorated = TypeVar("Decorated", bound=Callable[..., Any])

__all__ = ["Arguments", "Array", "DTypeLike", "Decorated", "Operand", "PerAxis", "Shape"]
