"""Kernels on CUDA, which CuPy compiles and runs. This has never run on a GPU."""

import functools
import math
from typing import Any

import cupy

from opsmith.devices._cuda import CudaDevice
from opsmith.kernels._call import Call
from opsmith.kernels._definition import Definition
from opsmith.kernels._transfer import detach_inputs


class CudaBackend:
    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._class_name = "ReductionKernel" if definition.is_reduction else "ElementwiseKernel"
        self._arguments: dict[str, Any] = {
            "in_params": ", ".join(map(str, definition.inputs)),
            "out_params": ", ".join(map(str, definition.outputs)),
            **({"identity": None} if definition.is_reduction else {}),
            # CuPy pastes some sections into the middle of a line, which a `//` would cut off.
            **{k: f"{text}\n" if "//" in text else text for k, text in definition.sections.items()},
            "name": definition.name,
            "reduce_dims": definition.reduce_dims,
            "options": definition.options,
        }

    @functools.cached_property
    def _kernel(self) -> Any:
        return getattr(cupy, self._class_name)(**self._arguments)

    def source(self, call: Call, device: CudaDevice) -> str:
        """Return what CuPy is given. It generates the CUDA source by itself."""
        lines = "".join(f"    {name}={value!r},\n" for name, value in self._arguments.items())
        return f"cupy.{self._class_name}(\n{lines})\n"

    def run(self, call: Call, device: CudaDevice, options: tuple[object, ...]) -> list[Any]:
        operands = detach_inputs(call, device).operands
        values = [device.empty(o.shape, o.dtype) if o.value is None else o.value for o in operands]
        keywords: dict[str, Any] = {}
        if self._definition.is_reduction:
            keywords = {"axis": call.axes, "keepdims": len(call.out_shape) == len(call.shape)}
        elif not any(operand.is_broadcast for operand in operands):
            keywords = {"size": call.shape[0]}
        if math.prod(call.out_shape):
            with device.using(*values):
                self._kernel(*values, **keywords)
        return values[len(self._definition.inputs) :]
