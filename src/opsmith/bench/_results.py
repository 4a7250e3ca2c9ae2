"""What a run measured, and the figures that follow from it."""

from dataclasses import dataclass, field
from enum import StrEnum
from statistics import median, quantiles
from typing import Any

from ._cases import Case


class Status(StrEnum):
    OK = "ok"
    MISSING = "missing"
    UNSUPPORTED = "unsupported"
    WRONG = "wrong"
    ERROR = "error"
    CRASHED = "crashed"
    TIMEOUT = "timeout"

    @property
    def is_fault(self) -> bool:
        """The backend took the case on, and failed."""
        return self not in (Status.OK, Status.MISSING, Status.UNSUPPORTED)


@dataclass(frozen=True)
class Settings:
    threads: int = 1
    warmup: int = 3
    runs: int = 25
    rounds: int = 5
    sample_s: float = 0.004
    timeout_s: float = 60.0
    seed: int = 0


@dataclass(frozen=True)
class Round:
    """Samples taken in one turn. They are correlated, so intervals must resample whole rounds."""

    samples_s: list[float]
    cpu_s: float
    wall_s: float


@dataclass
class Measurement:
    status: Status = Status.OK
    detail: str = ""
    setup_s: float | None = None
    first_call_s: float | None = None
    loops: int | None = None
    rounds: list[Round] = field(default_factory=list)

    @property
    def samples_s(self) -> list[float]:
        return [sample for turn in self.rounds for sample in turn.samples_s]

    @property
    def median_s(self) -> float | None:
        return median(self.samples_s) if self.status is Status.OK else None

    @property
    def spread(self) -> float:
        """The samples' interquartile range over their median, or 0 if they are too few."""
        if len(self.samples_s) < 4:
            return 0.0
        low, middle, high = quantiles(self.samples_s, method="inclusive")
        return (high - low) / middle


@dataclass(frozen=True)
class CaseResult:
    case: Case
    measurements: dict[str, Measurement]  # By backend.

    def median_s(self, backend: str) -> float | None:
        return self.measurements[backend].median_s if backend in self.measurements else None

    def speedup(self, backend: str, over: str | None) -> float | None:
        """Return the time of `over` divided by that of `backend`, if both were right."""
        ours, theirs = self.median_s(backend), self.median_s(over) if over else None
        return theirs / ours if ours and theirs else None

    @property
    def baseline(self) -> str | None:
        """NumPy, or where it has no time, the first backend that has one."""
        return next(filter(self.median_s, ["numpy", *self.measurements]), None)


@dataclass
class Results:
    started: str
    info: str
    environment: dict[str, Any]
    settings: Settings
    backends: dict[str, dict[str, Any]]  # By name: the library, its version and its interpreter.
    cases: list[CaseResult] = field(default_factory=list)
    complete: bool = False

    @property
    def opsmith_failed(self) -> bool:
        return any(
            measurement.status.is_fault and self.backends[name]["library"] == "opsmith"
            for result in self.cases
            for name, measurement in result.measurements.items()
        )
