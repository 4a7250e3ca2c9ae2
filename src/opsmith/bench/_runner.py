"""A whole run: start the workers, measure each case, show progress and save along the way."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from ._backends import Backend
from ._cases import Case
from ._engine import measure
from ._environment import describe_environment
from ._errors import UsageError
from ._process import BackendError, Worker
from ._results import Results, Settings
from ._selection import require_memory
from ._storage import ResultsFolder

_SAVE_INTERVAL_S = 2.0


def run_cases(
    cases: Sequence[Case],
    backends: Sequence[Backend],
    settings: Settings,
    *,
    console: Console,
    info: str = "",
    folder: ResultsFolder | None = None,
) -> Results:
    """Measure the cases. After Ctrl-C, return the finished ones, with `complete` false.

    `folder` receives checkpoints, in case the process is killed; the final save is the caller's.
    """
    if all(backend.name != "numpy" for backend in backends):
        cases = [case for case in cases if not case.is_yardstick]
    require_memory(cases, len(backends))
    results = Results(
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        info=info,
        environment=describe_environment(),
        settings=settings,
        backends={},
    )

    with suppress(KeyboardInterrupt), ExitStack() as stack, _progress_bar(console) as progress:
        task = progress.add_task("", total=len(cases))
        workers = []
        for backend in backends:
            progress.update(task, description=f"starting {backend.name}", refresh=True)
            worker = stack.enter_context(closing(Worker(backend, settings.threads)))
            if _start(worker, console):
                workers.append(worker)
                results.backends[backend.name] = {"library": backend.library, **worker.description}

        next_save = time.monotonic()
        for case in cases:
            progress.update(task, description=f"{case.operator} {case.shape_text}", refresh=True)
            results.cases.append(measure(case, workers, settings))
            progress.advance(task)
            if folder and time.monotonic() >= next_save:
                folder.save(results)
                next_save = time.monotonic() + _SAVE_INTERVAL_S
        results.complete = True
    return results


def _start(worker: Worker, console: Console) -> bool:
    try:
        worker.start()
    except BackendError as error:
        backend = worker.backend
        problem = f"backend {backend.name} could not start under {backend.python}: {error}"
        if not backend.is_optional:
            raise UsageError(problem) from error
        console.print(f"Skipped: {problem}", soft_wrap=True)
        return False
    return True


def _progress_bar(console: Console) -> Progress:
    return Progress(
        BarColumn(bar_width=24),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
        TextColumn("{task.description}", markup=False),
        console=console,
        transient=True,
        auto_refresh=False,  # A refreshing thread would compete with the worker being timed.
        disable=not console.is_terminal,
    )
