"""Kernels on CUDA, which CuPy compiles and runs. This has never run on a GPU."""

import functools
import math
from typing import Any

import cupy

from opsmith.devices._cuda import CudaDevice
from opsmith.kernels._call import Call
from opsmith.kernels._definition import Definition
from opsmith.kernels._transfer import detach_inputs

# The operators for which a value that counts twice changes the result, and their neutral values.
_NEUTRAL = {"a+b": "0", "b+a": "0", "a*b": "1", "b*a": "1", "a^b": "0", "b^a": "0", "a!=b": "0"}


class CudaBackend:
    def __init__(self, definition: Definition) -> None:
        self._definition = definition
        self._class_name = "ReductionKernel" if definition.is_reduction else "ElementwiseKernel"
        sections = _count_identity_once(definition)
        self._arguments: dict[str, Any] = {
            "in_params": ", ".join(map(str, definition.inputs)),
            "out_params": ", ".join(map(str, definition.outputs)),
            **({"identity": None} if definition.is_reduction else {}),
            # CuPy pastes some sections into the middle of a line, which a `//` would cut off.
            **{k: f"{text}\n" if "//" in text else text for k, text in sections.items()},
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

    def run(self, call: Call, device: CudaDevice) -> list[Any]:
        operands = detach_inputs(call, device).operands
        values = [device.empty(o.shape, o.dtype) if o.value is None else o.value for o in operands]
        keywords: dict[str, Any] = {}
        if self._definition.is_reduction:
            keywords = {"axis": call.axes, "keepdims": call.keeps_dims}
        elif not any(operand.is_broadcast for operand in operands):
            keywords = {"size": call.size}
        if math.prod(call.out_shape):
            with device.using(*values):
                self._kernel(*values, **keywords)
        return values[len(self._definition.inputs) :]


def _count_identity_once(definition: Definition) -> dict[str, str]:
    """Return the sections for CuPy, which starts every partial result from the identity."""
    sections = definition.sections
    if "identity" not in sections or not definition.tokens["identity"]:
        return sections
    combine = "".join(t.text for t in definition.tokens["reduce_expr"] if t.text not in "()")
    identity = " ".join(t.text for t in definition.tokens["identity"])
    neutral = _NEUTRAL.get(combine)
    # A struct may have no constructor from a number.
    is_number = definition.words.isdisjoint(("struct", "class", "include"))
    if neutral in (None, identity) or not is_number:
        return sections
    last = f"a = a {combine[1:-1]} _type_reduce({identity}), {sections['post_map_expr']}"
    return {**sections, "identity": str(neutral), "post_map_expr": last}
