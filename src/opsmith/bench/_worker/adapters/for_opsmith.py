"""opsmith: the cases already use its names and keywords. NumPy's operators are not its own."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import opsmith

from ..call import Call
from ..formulas import Formula
from ..templates import look_up
from .base import Adapter, MissingOperatorError

if TYPE_CHECKING:
    from .base import Binder


class OpsmithAdapter(Adapter):
    has_own_arrays = False

    def __init__(self, threads: int, device: str) -> None:
        super().__init__(threads, device)
        opsmith.set_num_threads(threads)
        self.version = opsmith.__version__

    def find_npx(self, operator: str) -> Binder:
        function = look_up(opsmith.npx, operator)
        if function is None:
            raise MissingOperatorError(operator)
        return partial(Call, function)

    def find_formula(self, formula: Formula) -> Binder:
        from opsmith.kernels import ElementwiseKernel, ReductionKernel

        inputs = ", ".join(f"T {name}" for name in formula.operands)
        code = formula.spell("T({})")
        if formula.is_summed:
            return partial(Call, ReductionKernel(inputs, "T z", code, "a + b", "z = a", 0))
        return partial(Call, ElementwiseKernel(inputs, "T z", f"z = {code}"))

    def is_unsupported(self, error: Exception) -> bool:
        return isinstance(error, NotImplementedError)  # No wording excuses an error of our own.

    def describe_build(self) -> dict[str, str]:
        return {"isa": opsmith.get_isa()}
