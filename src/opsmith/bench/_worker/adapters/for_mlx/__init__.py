"""MLX, which is lazy: every timed call builds a new result and evaluates it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import mlx.core as mx
import numpy as np

from ...call import Function, Wait
from ...wire import Array
from ..base import Adapter
from ..spelling import of_some
from . import binders


class MlxAdapter(Adapter):
    namespace = mx
    numpy_binders = binders.NUMPY
    npx_binders = binders.NPX

    def __init__(self, threads: int, device: str) -> None:
        # One thread runs a CPU stream, and its BLAS has read the environment.
        super().__init__(threads, device)
        self.version = str(mx.__version__)  # type: ignore[attr-defined, unused-ignore]
        is_gpu = device in ("cuda", "metal")
        if is_gpu and not getattr(mx, device).is_available():
            self.refusal = f"this build finds no {device} device"
        mx.set_default_device(mx.Device(mx.gpu if is_gpu and not self.refusal else mx.cpu))
        mx.random.seed(0)

    def dtype(self, name: str) -> Any:
        dtype = getattr(mx, {"bool": "bool_"}.get(name, name), None)
        if not isinstance(dtype, mx.Dtype):
            raise NotImplementedError(f"has no {name} arrays")
        return dtype

    def differentiate(self, function: Function, indices: Sequence[int]) -> Function:
        def gradients(*arrays: Any) -> Any:
            *operands, cotangent = arrays
            of_wanted = of_some(function, operands, indices)
            outputs, found = mx.vjp(of_wanted, [operands[index] for index in indices], [cotangent])
            mx.eval(outputs, found)  # Or the forward pass might never run.
            return found

        return gradients

    def from_numpy(self, array: Array) -> Any:
        return mx.array(array, self.dtype(array.dtype.name))  # The default would narrow float64.

    def to_numpy(self, value: Any) -> Array:
        if isinstance(value, mx.array):
            mx.eval(value)  # An error inside the buffer protocol would abort the process.
        return np.asarray(value)

    def choose_wait(self, result: Any) -> Wait | None:
        wait: Wait = mx.eval
        return wait

    def peak_bytes(self, run: Callable[[], Any]) -> int | None:
        mx.synchronize()  # The last call's buffers are freed on another thread.
        mx.reset_peak_memory()
        before = mx.get_active_memory()
        run()
        return max(int(mx.get_peak_memory() - before), 0)
