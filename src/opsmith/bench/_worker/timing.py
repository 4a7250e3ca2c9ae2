"""Time a call in a loop that holds nothing but the call."""

from __future__ import annotations

import math
import time
import timeit
from collections.abc import Callable
from typing import Any

_MAX_LOOPS = 1 << 24
_IDLE_WINDOW_S = 0.012  # Longer than a scheduler tick, at which other threads' time is counted.
_MAX_SETTLE_S = 0.5


class Call:
    """A library's own function, with arguments that are already in the form it takes."""

    def __init__(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        self.function = function
        self.args = args
        self.kwargs = kwargs

    def __call__(self) -> Any:
        return self.function(*self.args, **self.kwargs)

    def compile_loop(self) -> Callable[[int], float]:
        """Return a function from a number of calls to the seconds they take.

        The call is spelled out over local variables, as a user would write it: a lambda or
        `**kwargs` would add a tenth of a microsecond. `timeit` turns garbage collection off.
        """
        positional = {f"arg_{i}": value for i, value in enumerate(self.args)}
        keywords = {f"key_{name}": value for name, value in self.kwargs.items()}
        values = {"function": self.function, **positional, **keywords}
        arguments = [*positional, *(f"{name}=key_{name}" for name in self.kwargs)]
        timer = timeit.Timer(
            stmt=f"function({', '.join(arguments)})",
            setup="; ".join(f"{name} = values[{name!r}]" for name in values),
            globals={"values": values},
        )
        return timer.timeit


def calibrate(time_loop: Callable[[int], float], sample_s: float) -> int:
    """Return how many calls make a sample that lasts about `sample_s`."""
    loops = 1
    while loops < _MAX_LOOPS:
        # The faster of two, so that one interruption does not leave the loop too short.
        elapsed = min(time_loop(loops), time_loop(loops))
        if elapsed >= sample_s / 4:
            return math.ceil(loops * sample_s / elapsed)
        loops *= 4
    return loops


def settle() -> None:
    """Wait until this process's threads stop spinning, so that they do not slow the next one."""
    deadline = time.monotonic() + _MAX_SETTLE_S
    while time.monotonic() < deadline:
        before = time.process_time()
        time.sleep(_IDLE_WINDOW_S)
        if time.process_time() - before < _IDLE_WINDOW_S / 4:
            return
