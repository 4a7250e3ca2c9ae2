"""The overview: a row for each operator, dtype and mode, and a cell for each backend."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from statistics import geometric_mean

from .._cases import MODEL
from .._records.measurements import CaseResult, RunRecord, Status
from .sweeps import size_of

_WORST_FIRST = (
    *(Status.WRONG, Status.CRASHED, Status.TIMEOUT, Status.ERROR),
    *(Status.OK, Status.UNSUPPORTED, Status.MISSING),
)


@dataclass(frozen=True)
class Cell:
    status: Status  # Any fault outweighs the cases that went well.
    counts: dict[Status, int]
    speedup: float | None  # The geometric mean over the `compared` cases.
    compared: int
    flags: list[str]


@dataclass(frozen=True)
class Row:
    operator: str
    dtype: str
    mode: str
    device: str
    cases: list[CaseResult]  # Smallest first.

    @cached_property
    def baseline(self) -> str | None:
        """NumPy, or else the backend with most times. A mean needs the same one in every case."""
        if self.cases[0].case.category == MODEL:
            return self.cases[0].baseline
        timed = Counter(
            name for result in self.cases for name in result.measurements if result.median_s(name)
        )
        return "numpy" if timed["numpy"] else max(timed, key=timed.__getitem__, default=None)

    def cell(self, backend: str) -> Cell | None:
        found = [r.measurements[backend] for r in self.cases if backend in r.measurements]
        if not found:
            return None
        counts = Counter(measurement.status for measurement in found)
        status = min(counts, key=_WORST_FIRST.index)
        ratios = [ratio for r in self.cases if (ratio := r.speedup(backend, self.baseline))]
        speedup = geometric_mean(ratios) if ratios and status is Status.OK else None
        flags = sorted({flag for measurement in found for flag in measurement.flags})
        return Cell(status, dict(counts), speedup, len(ratios), flags)


def overview_rows(results: RunRecord) -> list[Row]:
    groups: dict[tuple[str, str, str, str], list[CaseResult]] = defaultdict(list)
    for result in sorted(results.cases, key=size_of):
        case = result.case
        groups[case.operator, case.dtype, case.mode, case.device].append(result)
    rows = [Row(*key, cases) for key, cases in groups.items()]
    return sorted(rows, key=lambda r: (r.operator, r.mode != "forward", r.dtype, r.device))


def case_label(result: CaseResult) -> str:
    return f"{result.case.shape_text} {result.case.options_text}".strip() or "scalar"
