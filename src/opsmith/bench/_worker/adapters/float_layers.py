"""The float32 rivals of the binary layers. Their operands become +1 and -1 before the timing."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..call import Binder, Call
from ..numpy_binary import float_signs
from ..wire import Array, aligned_empty
from .base import Adapter


def float_layers(adapter: Adapter) -> dict[str, Binder]:
    def signs(x: Any, weight: Any, axis: int) -> list[Any]:
        hosts = (float_signs(adapter.to_numpy(each), x.shape[axis], axis) for each in (x, weight))
        return [adapter.upload(_aligned(array)) for array in hosts]

    def dense(x: Any, weight: Any) -> Call:
        matmul = adapter.find("matmul")
        x, weight = signs(x, weight, -1)
        return matmul(weight, x) if len(x.shape) == 1 else matmul(x, weight.T)

    def convolution(x: Any, weight: Any, pad: int) -> Call:
        return adapter.find_npx("convolution")(*signs(x, weight, 1), pad=pad)

    return {"binary.dense": dense, "binary.convolution": convolution}


def _aligned(array: Array) -> Array:
    result = aligned_empty(array.shape, array.dtype)
    np.copyto(result, array)
    return result
