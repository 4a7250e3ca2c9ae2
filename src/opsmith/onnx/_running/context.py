"""What holds while a model runs: its memory pool, NumPy's silence and the thread cap."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextvars import Context
from typing import Any, TypeVar

import numpy as np

from opsmith import _native
from opsmith.ffi import get_function

Result = TypeVar("Result")

_cap_threads: Callable[[int], int] = get_function("runtime.cap_threads")
release_idle_memory = _native.release_idle_memory


class RunContext:
    """NumPy keeps its allocator and its error state in context variables, so the caller's stay.

    Args:
        threads: The most that a call may use, or 0 for the process's own limit.
        largest_array: In bytes. A larger one is a MemoryError, before anything is allocated.
    """

    def __init__(self, threads: int = 0, largest_array: int = sys.maxsize) -> None:
        self._threads = threads
        self._context = Context()
        self._context.run(np.seterr, all="ignore")
        self._context.run(_native.use_memory_pool, largest_array)

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        outer = _cap_threads(self._threads)
        try:
            return self._context.copy().run(function, *arguments)
        finally:
            _cap_threads(outer)
