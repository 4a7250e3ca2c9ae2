"""NumPy, through the formulations in `numpy_operators`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..numpy_operators import ACTIVATIONS, FUNCTIONS
from ..timing import Call
from ..wire import Array
from .base import Adapter, MissingOperatorError

# In float16 NumPy has no BLAS, and rounds after each step, so its users widen first.
_WIDENED = {
    "batch_norm",
    "convolution",
    "deconvolution",
    "fully_connected",
    "log_softmax",
    "pooling",
    "softmax",
}


class LibraryAdapter(Adapter):
    def __init__(self, threads: int) -> None:
        # The BLAS has already read its thread count from the environment.
        self.version = np.__version__

    def bind(self, operator: str, inputs: Sequence[Array], options: dict[str, Any]) -> Call:
        if operator not in FUNCTIONS:
            raise MissingOperatorError(operator)
        if operator == "activation":
            return Call(ACTIVATIONS[options["act_type"]], *inputs)
        if operator in _WIDENED and inputs[0].dtype == np.float16:
            return Call(_through_float32, FUNCTIONS[operator], inputs, options)
        return Call(FUNCTIONS[operator], *inputs, **options)

    def describe_build(self) -> dict[str, str]:
        config = getattr(np.__config__, "CONFIG", {})  # Absent before NumPy 1.26.
        blas = config.get("Build Dependencies", {}).get("blas", {})
        return {"blas": f"{blas['name']} {blas['version']}"} if "version" in blas else {}


def _through_float32(
    function: Callable[..., Array], inputs: Sequence[Array], options: dict[str, Any]
) -> Array:
    return function(*(array.astype(np.float32) for array in inputs), **options).astype(np.float16)
