"""NumPy, with the formulations in `numpy_operators` for the operators that it leaves out."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from ..call import Binder, Call
from ..formulas import Formula
from ..numpy_binary import as_columns, hamming, search, unpack
from ..numpy_operators import ACTIVATIONS, FUNCTIONS
from ..wire import Array
from .base import Adapter, MissingOperatorError
from .float_layers import float_layers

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


class NumpyAdapter(Adapter):
    namespace = np
    has_own_arrays = False
    has_other_names = False

    def __init__(self, threads: int, device: str) -> None:
        # The BLAS has already read its thread count from the environment.
        super().__init__(threads, "cpu")
        self.version = np.__version__
        self._is_host_baseline = device != "cpu"

    def prepare(
        self, call: Mapping[str, Any], inputs: Sequence[Array], mode: str
    ) -> tuple[Call, list[Any]]:
        bound, arrays = super().prepare(call, inputs, mode)
        return bound.flagged("host") if self._is_host_baseline else bound, arrays

    def find_npx(self, operator: str) -> Binder:
        if operator not in FUNCTIONS:
            raise MissingOperatorError(operator)
        return partial(_bind_npx, operator)

    def binary_binders(self) -> dict[str, Binder]:
        if not hasattr(np, "bitwise_count"):  # New in NumPy 2.
            return float_layers(self)
        return {
            **float_layers(self),
            "binary.unpack": partial(Call, unpack),
            "binary.hamming": lambda a, b: Call(hamming, a, as_columns(b)),
            "binary.search": lambda a, b, k: Call(search, a, as_columns(b), k),
        }

    def find_formula(self, formula: Formula) -> Binder:
        return partial(Call, formula.on_numpy())

    def describe_build(self) -> dict[str, str]:
        config = getattr(np.__config__, "CONFIG", {})  # Absent before NumPy 1.26.
        blas = config.get("Build Dependencies", {}).get("blas", {})
        return {"blas": f"{blas['name']} {blas['version']}"} if "version" in blas else {}


def _bind_npx(operator: str, /, *inputs: Array, **options: Any) -> Call:
    if operator == "activation":
        return Call(ACTIVATIONS[options["act_type"]], *inputs)
    if operator in _WIDENED and inputs[0].dtype == np.float16:
        return Call(_through_float32, FUNCTIONS[operator], inputs, options)
    return Call(FUNCTIONS[operator], *inputs, **options)


def _through_float32(
    function: Callable[..., Array], inputs: Sequence[Array], options: dict[str, Any]
) -> Array:
    return function(*(array.astype(np.float32) for array in inputs), **options).astype(np.float16)
