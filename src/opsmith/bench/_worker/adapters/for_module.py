"""Any module whose functions have the operators' names and keywords, such as `scipy.special`."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..timing import Call
from ..wire import Array
from .base import Adapter, MissingOperatorError


class ModuleAdapter(Adapter):
    def __init__(self, name: str) -> None:
        self._module = importlib.import_module(name)
        package = sys.modules[name.partition(".")[0]]
        self.version = str(getattr(package, "__version__", "unknown"))

    def bind(self, operator: str, inputs: Sequence[Array], options: dict[str, Any]) -> Call:
        function = getattr(self._module, operator, None)
        if not callable(function):
            raise MissingOperatorError(operator)
        arrays = list(map(getattr(self._module, "asarray", np.asarray), inputs))
        if all(isinstance(array, np.ndarray) for array in arrays):
            return Call(function, *arrays, **options)
        # An unknown array type may be lazy, and converting it is the one sure way to wait.
        return Call(lambda: np.asarray(function(*arrays, **options)))
