"""What the worker needs from a library."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..timing import Call
from ..wire import Array


class MissingOperatorError(Exception):
    def __init__(self, operator: str) -> None:
        super().__init__(f"has no {operator}")


class Adapter(ABC):
    version: str

    @abstractmethod
    def bind(self, operator: str, inputs: Sequence[Array], options: dict[str, Any]) -> Call:
        """Translate a case into the library's own call. Nothing done here is timed with it."""

    def to_numpy(self, result: Any) -> Array:
        return np.asarray(result)

    def is_unsupported(self, error: Exception) -> bool:
        """Tell whether the error only says that the library lacks this dtype or option."""
        return isinstance(error, NotImplementedError)

    def describe_build(self) -> dict[str, str]:
        """Return what decides the library's speed, other than its version."""
        return {}
