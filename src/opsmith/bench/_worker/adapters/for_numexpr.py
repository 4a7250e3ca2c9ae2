"""numexpr, which has only the `kernels` suite. It parses before the clock starts."""

from __future__ import annotations

import numexpr
import numpy as np

from ..call import Binder, Call
from ..formulas import Formula
from ..wire import Array
from .base import Adapter


class NumexprAdapter(Adapter):
    has_own_arrays = False

    def __init__(self, threads: int, device: str) -> None:
        super().__init__(threads, device)
        numexpr.set_num_threads(threads)
        self.version = numexpr.__version__

    def find_formula(self, formula: Formula) -> Binder:
        def bind(*operands: Array, axis: int | None = None) -> Call:
            dtype = operands[0].dtype
            if dtype == np.float16:
                raise NotImplementedError("has no float16")
            text = formula.spell("c{number}")
            if formula.is_summed:
                text = f"sum({text}, axis={axis if axis is None else axis % operands[0].ndim})"
            constants = {
                f"c{n}": np.array(float(c), dtype) for n, c in enumerate(formula.constants)
            }
            kind = float if dtype == np.float32 else np.double  # numexpr's names for the two.
            signature = [(name, kind) for name in (*formula.operands, *constants)]
            program = numexpr.NumExpr(text, signature)
            return Call(program, *operands, *constants.values(), ex_uses_vml=numexpr.use_vml)

        return bind

    def describe_build(self) -> dict[str, str]:
        return {"vml": "on" if numexpr.use_vml else "off"}
