"""Judge an answer against NumPy's, computed in float64 from the same inputs."""

from collections.abc import Sequence

import numpy as np

from ._cases import Case
from ._worker.numpy_operators import FUNCTIONS
from ._worker.wire import Array

# Shares of the largest expected magnitude. The rounding error of a sum follows the size of its
# terms, so a bound relative to each element would fail right answers that are near zero.
_TOLERANCES = {"float16": 4e-3, "float32": 5e-5, "float64": 1e-11}


class Reference:
    def __init__(self, case: Case, inputs: Sequence[Array]) -> None:
        wide = [array.astype(np.float64) if array.dtype.kind == "f" else array for array in inputs]
        self._expected = FUNCTIONS[case.operator](*wide, **case.options)
        self._dtype = np.dtype(case.dtype)
        # The floor is the spacing of subnormals, which a long float16 softmax reaches.
        self._tolerance = max(
            _TOLERANCES[case.dtype] * float(np.abs(self._expected).max()),
            float(np.finfo(self._dtype).smallest_subnormal),
        )

    def find_fault(self, answer: Array) -> str | None:
        """Say what is wrong with the answer, or return None if it is right."""
        if answer.shape != self._expected.shape:
            return f"shape {answer.shape}, expected {self._expected.shape}"
        if answer.dtype != self._dtype:
            return f"dtype {answer.dtype}, expected {self._dtype}"
        close = np.abs(answer - self._expected) <= self._tolerance  # False for NaN.
        if close.all():
            return None
        first = tuple(map(int, np.unravel_index(close.argmin(), close.shape)))
        return (
            f"{np.count_nonzero(~close):,} of {close.size:,} values are off by more than "
            f"{self._tolerance:.1e}; at {first}: {answer[first]:.7g}, "
            f"expected {self._expected[first]:.7g}"
        )
