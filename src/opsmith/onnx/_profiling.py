"""Where a run's time goes, step by step.

Only the calling thread's context has a watcher, so the session's other runs are not touched.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np

from opsmith.ffi import get_function
from opsmith.onnx._running.context import RunContext
from opsmith.onnx._running.program import WATCHER, Program, Step
from opsmith.onnx._running.registry import Function

# Others choose first, and may then call on these for parts of their work.
_INNER_CHOICES = ("prepared_product", "product", "softmax")
_TRIALS, _IDLE_CALLS = 5, 100

_list_methods = get_function("runtime.list_methods")
_last_method = get_function("runtime.last_method")


class ProfileRow(NamedTuple):
    """One step of a run.

    Attributes:
        step: Its number. `'7.2'` is the second step inside step 7, such as an If or a Loop.
        op: Its kind. Those that passes make begin with `opsmith.`.
        nodes: The file's nodes that it stands for, each as `Op 'name'`.
        method: How its operator chose to compute it, or `''` if there was no choice.
        layout: `'row-major'`, `'channels-last'`, `'transposed'`, `'strided'` or `'broadcast'`;
            or `''` if its first result is no array.
        shape: That of its first result, or None if that is no array.
        calls: How often it ran. The method, layout and shape are those of the first call.
        seconds: The time of all its calls, less that of the steps inside it.
        fell_back: Whether it is a fused step that ran its nodes instead, as the steps inside it.
    """

    step: str
    op: str
    nodes: tuple[str, ...]
    method: str
    layout: str
    shape: tuple[int, ...] | None
    calls: int
    seconds: float
    fell_back: bool


def profile(context: RunContext, run: Callable[[], Any], runs: int) -> list[ProfileRow]:
    """Describe the steps in one run, and then take each one's best time in `runs` more."""
    return context.run(_Profiler(context).profile, run, runs)


class _Place:
    """A step, or the whole run, with the programs that it calls."""

    def __init__(self, step: Step | None = None) -> None:
        self.op, self.nodes = (step.op, step.origins) if step else ("", ())
        self.has_several_results = step is not None and isinstance(step.target, slice)
        self.inner: list[_Place] = []
        self.watched: dict[Program, list[Step]] = {}
        self.method = self.layout = ""
        self.shape: tuple[int, ...] | None = None
        self.is_described = False
        self.calls, self.seconds = 0, 0.0  # In the run that is under way.
        self.best = (math.inf, 0)  # The seconds and the calls of its fastest run.

    def end_run(self, counts: bool) -> None:
        if self.calls and counts:
            self.best = min(self.best, (max(self.seconds, 0.0), self.calls))
        self.calls, self.seconds = 0, 0.0
        for place in self.inner:
            place.end_run(counts)

    def inner_rows(self, prefix: str) -> Iterator[ProfileRow]:
        timed = [place for place in self.inner if place.best[1]]
        for number, place in enumerate(timed, 1):
            seconds, calls = place.best
            yield ProfileRow(
                step=f"{prefix}{number}",
                op=place.op,
                nodes=place.nodes,
                method=place.method,
                layout=place.layout,
                shape=place.shape,
                calls=calls,
                seconds=seconds,
                fell_back=any(program.is_unfused for program in place.watched),
            )
            yield from place.inner_rows(f"{prefix}{number}.")


class _Profiler:
    def __init__(self, context: RunContext) -> None:
        self._context = context
        self._current = _Place()
        self._overhead_s = 0.0

    def profile(self, run: Callable[[], Any], runs: int) -> list[ProfileRow]:
        self._overhead_s = min(self._measure_overhead() for _ in range(_TRIALS))
        WATCHER.set(self._watch)
        whole = self._current = _Place()
        for number in range(1 + runs):
            run()
            whole.end_run(counts=number > 0)
        return list(whole.inner_rows(""))

    def _measure_overhead(self) -> float:
        """What timing a step adds to the step around it. It would inflate a Loop of quick ones."""
        place, outer = _Place(), _Place()
        place.is_described = True
        idle = self._timed(lambda *inputs: None, place, outer)
        start = perf_counter()
        for _ in range(_IDLE_CALLS):
            idle(place, outer)
        return (perf_counter() - start + outer.seconds) / _IDLE_CALLS

    def _watch(self, program: Program) -> list[Step]:
        outer = self._current
        if program not in outer.watched:
            places = list(map(_Place, program.steps))
            outer.inner += places
            outer.watched[program] = [
                step._replace(function=self._timed(step.function, place, outer))
                for step, place in zip(program.steps, places, strict=True)
            ]
        return outer.watched[program]

    def _timed(self, function: Function, place: _Place, outer: _Place) -> Function:
        def timed(*inputs: Any) -> Any:
            self._current = place
            start = perf_counter()
            try:
                result = function(*inputs)
            finally:
                self._current = outer
            place.seconds += perf_counter() - start
            place.calls += 1
            if not place.is_described:
                self._describe(place, function, inputs, result)
            outer.seconds -= perf_counter() - start + self._overhead_s
            return result

        return timed

    def _describe(
        self, place: _Place, function: Function, inputs: Sequence[Any], result: Any
    ) -> None:
        place.is_described = True
        first = result[0] if place.has_several_results else result
        if isinstance(first, np.ndarray | np.generic):
            place.shape, place.layout = first.shape, _layout(np.asarray(first))
        if not place.inner:
            from concurrent.futures import ThreadPoolExecutor  # Here, to keep it out of start-up.

            # A thread remembers its last methods for good, so only a new one has no stale ones.
            with ThreadPoolExecutor(1) as thread:
                place.method = thread.submit(self._context.run, _method, function, inputs).result()


def _method(function: Function, inputs: Sequence[Any]) -> str:
    function(*inputs)
    choices = [line.split()[0] for line in _list_methods().splitlines()]
    outer = [choice for choice in choices if choice not in _INNER_CHOICES]
    return next(filter(None, map(_last_method, [*outer, *_INNER_CHOICES])), "")


def _layout(array: np.ndarray[Any, Any]) -> str:
    if array.flags.c_contiguous:
        return "row-major"
    axes = [axis for axis, size in enumerate(array.shape) if size > 1]
    if not all(array.strides[axis] for axis in axes):
        return "broadcast"
    order = sorted(axes, key=lambda axis: -abs(array.strides[axis]))
    if order == axes:
        return "strided"
    is_channels_last = array.ndim > 2 and order == sorted(axes, key=lambda axis: axis == 1)
    return "channels-last" if is_channels_last else "transposed"
