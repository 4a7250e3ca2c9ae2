"""Judge a model's outputs by their relative RMS error."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from .._catalogue.problem import largest, widen
from .._worker.wire import Array
from .verdicts import Verdict

TOLERANCE = 1e-3
HALF_TOLERANCE = 1e-2


@dataclass(frozen=True)
class ModelReference:
    name: str
    outputs: Sequence[Array]
    tolerance: float | None = None  # None leaves it to each output's dtype.

    def judge(self, answers: Sequence[Array]) -> Verdict:
        if len(answers) != len(self.outputs):
            return Verdict(f"{len(answers)} outputs, but {self.name} gives {len(self.outputs)}")
        worst = 0.0
        for number, (answer, wanted) in enumerate(zip(answers, self.outputs, strict=True), 1):
            if _form(answer) != _form(wanted):
                forms = f"{_form(answer)}, but {self.name} gives {_form(wanted)}"
                return Verdict(f"output {number} is {forms}")
            error, bound = relative_error(answer, wanted), self._bound(wanted)
            if math.isinf(error):
                return Verdict(
                    f"output {number} and that of {self.name} differ in their NaNs or "
                    "infinities, or only the latter is all zeros"
                )
            if error > bound:
                return Verdict(
                    f"output {number} has a relative error of {error:.2g} against {self.name}, "
                    f"over {bound:g}. A quantised or float16 model may need a larger --tolerance"
                )
            worst = max(worst, error)
        return Verdict(relative_error=worst, reference=self.name)

    def _bound(self, wanted: Array) -> float:
        if self.tolerance is not None:
            return self.tolerance
        return HALF_TOLERANCE if wanted.dtype == np.float16 else TOLERANCE


def relative_error(answer: Array, wanted: Array) -> float:
    """Return the RMS of the difference over that of `wanted`.

    For labels, indices and text, where a near miss is a miss, it is the share that differ.
    """
    is_quantised = wanted.dtype in (np.int8, np.uint8)
    if wanted.dtype.kind not in "fc" and not is_quantised:
        return int(np.count_nonzero(answer != wanted)) / max(wanted.size, 1)
    is_finite = np.isfinite(wanted)
    if not np.array_equal(answer[~is_finite], wanted[~is_finite], equal_nan=True):
        return math.inf
    with np.errstate(all="ignore"):
        # Scaled, so that no square overflows; and summed without BLAS, whose threads would spin.
        scale = largest(wanted) or 1.0
        ours, theirs = (widen(each[is_finite]) / scale for each in (answer, wanted))
        difference = np.sum(np.abs(ours - theirs) ** 2)
        error = math.sqrt(difference / np.sum(np.abs(theirs) ** 2)) if difference else 0.0
    return error if math.isfinite(error) else math.inf


def _form(array: Array) -> str:
    return f"{'text' if array.dtype.kind == 'U' else array.dtype} {array.shape}"
