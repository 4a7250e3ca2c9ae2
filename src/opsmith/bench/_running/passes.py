"""Spread each case's rounds over the whole run.

Rounds taken back to back share the machine's state and their arrays' addresses, so they agree with
each other far better than with another run. Returning to a case makes them independent.
"""

import math
import time
from collections.abc import Callable, Mapping

from .._records.measurements import CaseResult, RunRecord, Settings, Status
from .engine import Patience, WorkloadSource, count_rounds, lacks_rounds, revisit
from .process import Worker

_FIRST_ROUNDS = 3  # So that even an interrupted run has intervals.
# A return costs new inputs, loading them and any compiling. It may take this long for a backend.
_ALLOWANCE_S = 0.15
_REQUEST_S = 1e-3
_ELEMENT_S = 1e-8
_RESTART_SHARE = 0.1  # Of a run's time, at most, goes to replacing a worker's process.


def take_later_passes(
    results: RunRecord,
    start_s: Mapping[Worker, float],
    source: WorkloadSource,
    patience: Patience,
    on_visit: Callable[[int, int, int], None],
    on_pass: Callable[[], None],
) -> None:
    """Complete every case's rounds. `start_s` holds each worker's time to start.

    `on_visit` gets the pass's number, how many of its cases are done, and how many it has.
    """
    settings, cases, workers = results.settings, results.cases, list(start_s)
    born = dict.fromkeys(workers, time.monotonic())
    for number in range(2, settings.passes + 1):
        due = [at for at, each in enumerate(cases) if _is_due(each, settings, number)]
        if not due:
            continue
        # A process's memory layout can favour a case for as long as it lives; draw a new one.
        for worker in workers:
            if _RESTART_SHARE * (time.monotonic() - born[worker]) > start_s[worker]:
                worker.close()  # Its next request starts it again.
                born[worker] = time.monotonic()
        for done, at in enumerate(due):
            on_visit(number, done, len(due))
            rounds = rounds_due(cases[at], settings, number)
            cases[at] = revisit(cases[at], workers, settings, source, patience, rounds)
        on_pass()


def rounds_due(result: CaseResult, settings: Settings, number: int) -> int:
    """Return how many rounds the case should have after pass `number`, counted from 1."""
    visits, total = _affordable_visits(result, settings), count_rounds(settings)
    done = 1 + (number - 1) * (visits - 1) // max(settings.passes - 1, 1)
    return min(total, max(_FIRST_ROUNDS, math.ceil(total * done / visits)))


def _is_due(result: CaseResult, settings: Settings, number: int) -> bool:
    due = rounds_due(result, settings, number)
    return any(lacks_rounds(each, settings, due) for each in result.measurements.values())


def _affordable_visits(result: CaseResult, settings: Settings) -> int:
    timed = [each for each in result.measurements.values() if each.status is Status.OK]
    cost_s = _REQUEST_S + _ELEMENT_S * sum(map(math.prod, result.case.shapes))
    cost_s += sum((each.setup_s or 0.0) + (each.first_call_s or 0.0) for each in timed)
    return max(1, min(settings.passes, int(_ALLOWANCE_S * len(timed) / cost_s)))
