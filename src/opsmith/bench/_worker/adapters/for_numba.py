"""Numba, which has only the `kernels` suite: `vectorize` for maps, and `njit` loops for sums."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..call import Binder, Call
from ..formulas import Formula
from ..wire import Array
from .base import Adapter

# Its own annotations are partial, and differ from one release to the next.
numba: Any = importlib.import_module("numba")

_FEWEST_FOR_THREADS = 2**16  # Below this, starting Numba's threads costs more than they save.


class NumbaAdapter(Adapter):
    has_own_arrays = False

    def __init__(self, threads: int, device: str) -> None:
        super().__init__(threads, device)
        self._threads = min(threads, numba.config.NUMBA_NUM_THREADS)
        numba.set_num_threads(self._threads)
        self.version = numba.__version__

    def find_formula(self, formula: Formula) -> Binder:
        def bind(*operands: Array, axis: int | None = None) -> Call:
            dtype = operands[0].dtype
            if dtype == np.float16:
                raise NotImplementedError("has no float16")
            names = {"exp": math.exp, "log": math.log, "tanh": math.tanh, "T": dtype.type}
            function = formula.as_function(names, "T({})")
            is_parallel = self._threads > 1 and operands[0].size >= _FEWEST_FOR_THREADS
            if formula.is_summed:
                if operands[0].ndim != 2 or axis is None:
                    raise NotImplementedError("sums are written for one axis of a matrix")
                return Call(_compile_sum(function, dtype.type, axis % 2, is_parallel), *operands)
            signature = f"{dtype}({', '.join([dtype.name] * len(operands))})"
            target = "parallel" if is_parallel else "cpu"
            return Call(numba.vectorize([signature], target=target)(function), *operands)

        return bind


def _compile_sum(function: Callable[..., Any], number: Any, axis: int, is_parallel: bool) -> Any:
    term = numba.njit(function)

    def along_rows(x: Array) -> Array:
        sums = np.empty(x.shape[0], x.dtype)
        for row in numba.prange(x.shape[0]):
            total = number(0)
            for column in range(x.shape[1]):
                total += term(x[row, column])
            sums[row] = total
        return sums

    def down_columns(x: Array) -> Array:
        sums = np.zeros(x.shape[1], x.dtype)
        for row in range(x.shape[0]):
            for column in range(x.shape[1]):
                sums[column] += term(x[row, column])
        return sums

    # Without leave to reorder, a sum along a row is not vectorised.
    compiler = numba.njit(fastmath={"reassoc"}, parallel=is_parallel and axis == 1)
    return compiler(along_rows if axis else down_columns)
