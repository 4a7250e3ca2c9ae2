"""Which operators each library has, runs, and answers as NumPy does."""

from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from typing import Any

from rich.console import Console
from rich.progress import Progress

from ._backends import Backend
from ._cases import Case
from ._check import Reference
from ._coverage_file import FORMAT, VERSION, load_coverage
from ._environment import describe_environment
from ._errors import UsageError
from ._inputs import make_inputs
from ._operators import call_spec
from ._process import BackendError, Worker
from ._results import Settings, Status
from ._worker.adapters import LIBRARIES

__all__ = ["load_coverage", "measure_coverage"]


def measure_coverage(
    cases: Sequence[Case],
    backends: Sequence[Backend],
    *,
    console: Console,
    timeout_s: float = Settings.timeout_s,
) -> dict[str, Any]:
    """Return the document of `coverage.json`. After Ctrl-C its `complete` is false."""
    operators: list[dict[str, Any]] = [
        {"operator": case.operator, "category": case.category, "case": case.key, "results": {}}
        for case in cases
    ]
    document: dict[str, Any] = {
        "format": FORMAT,
        "version": VERSION,
        "started": datetime.now(UTC).isoformat(timespec="seconds"),
        "complete": False,
        "environment": describe_environment(),
        "backends": [],
        "operators": operators,
    }
    progress = Progress(console=console, transient=True, disable=not console.is_terminal)
    with suppress(KeyboardInterrupt), ExitStack() as stack, progress:
        workers = []
        for backend in backends:  # All first, so that a mistake shows before minutes are spent.
            worker = stack.enter_context(closing(Worker(backend, 1, _home_device(backend))))
            if _start(worker, console):
                workers.append(worker)
                names = {"name": backend.name, "library": backend.library}
                document["backends"].append(names | worker.description)
        if not workers:
            raise UsageError("no backend could start")
        for index in progress.track(range(len(cases)), description="coverage"):
            operators[index]["results"] = _check_all(cases[index], workers, timeout_s)
        document["complete"] = True
    return document


def _home_device(backend: Backend) -> str:
    return LIBRARIES[backend.library].devices[0] if backend.library in LIBRARIES else "cpu"


def _start(worker: Worker, console: Console) -> bool:
    backend = worker.backend
    try:
        worker.start()
    except BackendError as error:
        problem = f"backend {backend.name} could not start under {backend.python}: {error}"
        if not backend.is_optional:
            raise UsageError(problem) from error
        console.print(f"Skipped: {problem}", soft_wrap=True, markup=False)
        return False
    return True


def _check_all(case: Case, workers: Sequence[Worker], timeout_s: float) -> dict[str, Any]:
    inputs = make_inputs(case, Settings.seed)
    reference = Reference(case, inputs)
    cells = {}
    for worker in workers:
        try:
            worker.ask("load", timeout_s, inputs, call=call_spec(case), mode=case.mode)
            fields, answers = worker.ask("evaluate", timeout_s, is_timed=False)
        except BackendError as error:
            status, detail, flags = error.status, str(error), []
        else:
            verdict = reference.judge(answers)
            status, detail = Status.WRONG if verdict.fault else Status.OK, verdict.fault or ""
            flags = sorted({*fields["flags"], *verdict.flags})
        cells[worker.backend.name] = {"status": status.value, "detail": detail, "flags": flags}
    return cells
