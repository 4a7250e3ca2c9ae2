"""Check and time one case on every backend, with one worker active at a time."""

import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ._cases import Case
from ._check import Reference
from ._inputs import generate
from ._operators import describe_inputs
from ._process import BackendError, Worker
from ._results import CaseResult, Measurement, Round, Settings, Status
from ._worker.timing import settle
from ._worker.wire import Array

# Samples thrown away as a turn begins. The last backend has taken the caches, and threads that
# have just woken need longer still to spread over the cores.
_DISCARDED_SERIAL = 1
_DISCARDED_THREADED = 3
_SLOWDOWN_ALLOWED = 10  # Over the first call, before many calls together count as a hang.


def measure(case: Case, workers: Sequence[Worker], settings: Settings) -> CaseResult:
    if case.is_yardstick:
        workers = [worker for worker in workers if worker.backend.name == "numpy"]
    try:
        inputs = generate(describe_inputs(case), case.dtype, settings.seed)
        reference = Reference(case, inputs)
    except MemoryError as error:
        failure = Measurement(Status.ERROR, f"not run, for want of memory to check it: {error}")
        return CaseResult(case, {worker.backend.name: failure for worker in workers})
    settle()  # The reference may have woken this process's BLAS threads.

    trials = {worker.backend.name: _Trial(worker, reference, settings) for worker in workers}
    for trial in trials.values():
        trial.prepare(case, inputs)
    order = random.Random(f"{settings.seed} {case.key}")
    for count in split_into_rounds(settings.runs, settings.rounds):
        for trial in order.sample(list(trials.values()), len(trials)):
            trial.time_round(count)
    for trial in trials.values():
        trial.check_again()
    return CaseResult(case, {name: trial.measurement for name, trial in trials.items()})


def split_into_rounds(runs: int, rounds: int) -> list[int]:
    """Return how many samples each round takes."""
    return [len(range(first, runs, rounds)) for first in range(min(runs, rounds))]


class _Trial:
    """One case on one backend. After a failure, its later steps do nothing."""

    def __init__(self, worker: Worker, reference: Reference, settings: Settings) -> None:
        self.measurement = Measurement()
        self._worker = worker
        self._reference = reference
        self._settings = settings

    def prepare(self, case: Case, inputs: Sequence[Array]) -> None:
        settings = self._settings
        with self._recording_failure():
            loaded = self._worker.ask(
                "load", settings.timeout_s, inputs, operator=case.operator, options=case.options
            )
            self.measurement.setup_s = loaded.fields["setup_s"]
            self.measurement.first_call_s = self._check()
            calibrated = self._worker.ask(
                "calibrate",
                self._time_limit(settings.warmup + 2),
                warmup=settings.warmup,
                sample_s=settings.sample_s,
            )
            self.measurement.loops = calibrated.fields["loops"]

    def time_round(self, count: int) -> None:
        if self.measurement.status is not Status.OK:
            return
        discard = _DISCARDED_THREADED if self._settings.threads > 1 else _DISCARDED_SERIAL
        with self._recording_failure():
            reply = self._worker.ask(
                "sample",
                self._time_limit(count + discard),
                loops=self.measurement.loops,
                count=count,
                discard=discard,
            )
            self.measurement.rounds.append(Round(**reply.fields))

    def check_again(self) -> None:
        """Catch a backend that is right only once, as one that overwrites its input is."""
        if self.measurement.status is Status.OK:
            with self._recording_failure():
                self._check(prefix="after repeated calls, ")

    def _check(self, prefix: str = "") -> float:
        """Make one call, judge its answer, and return the seconds that it took."""
        fields, (answer,) = self._worker.ask("evaluate", self._time_limit(1))
        if fault := self._reference.find_fault(answer):
            raise BackendError(Status.WRONG, prefix + fault)
        return float(fields["seconds"])

    def _time_limit(self, samples: int) -> float:
        sample_s = max(self.measurement.first_call_s or 0.0, self._settings.sample_s)
        return self._settings.timeout_s + _SLOWDOWN_ALLOWED * samples * sample_s

    @contextmanager
    def _recording_failure(self) -> Iterator[None]:
        try:
            yield
        except BackendError as error:
            self.measurement = Measurement(error.status, str(error))
