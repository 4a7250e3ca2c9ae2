"""Answer the parent's requests, one at a time, until it closes the pipe."""

from __future__ import annotations

import os
import platform
import sys
import time
from collections.abc import Callable, Sequence
from typing import IO, Any

import numpy as np

from . import adapters, timing
from .adapters.base import Adapter, MissingOperatorError
from .wire import Array, Message, receive, send


class LoadedCase:
    """One case on one library. Each public method answers the request of its name."""

    def __init__(
        self, adapter: Adapter, operator: str, options: dict[str, Any], inputs: Sequence[Array]
    ) -> None:
        # JSON has no tuples, and libraries want them for sizes.
        options = {k: tuple(v) if isinstance(v, list) else v for k, v in options.items()}
        start = time.perf_counter()
        self._call = adapter.bind(operator, inputs, options)
        self.setup_s = time.perf_counter() - start
        self._adapter = adapter
        self._time_loop = self._call.compile_loop()

    def evaluate(self) -> Message:
        start = time.perf_counter()
        result = self._call()
        elapsed = time.perf_counter() - start
        answer = self._adapter.to_numpy(result)
        if answer.dtype.kind not in "biufc":
            raise TypeError(f"the result is a {type(result).__name__}, not an array of numbers")
        return Message({"seconds": elapsed}, [answer])

    def calibrate(self, warmup: int, sample_s: float) -> Message:
        self._time_loop(warmup)
        return Message({"loops": timing.calibrate(self._time_loop, sample_s)})

    def sample(self, loops: int, count: int, discard: int) -> Message:
        self._time_loop(loops * discard)
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        samples = [self._time_loop(loops) / loops for _ in range(count)]
        cpu_s, wall_s = time.process_time() - cpu_start, time.perf_counter() - wall_start
        return Message({"samples_s": samples, "cpu_s": cpu_s, "wall_s": wall_s})


def serve(library: str, threads: int) -> None:
    requests, replies = _take_pipes()
    try:
        adapter = adapters.load(library, threads)
        send(replies, Message(_describe(adapter)))
    except Exception as error:
        send(replies, _failure("error", error))
        return

    case: LoadedCase | None = None
    while True:
        try:
            fields, arrays = receive(requests)
        except EOFError:
            return
        request = fields.pop("request")
        try:
            if request == "load":
                case = None  # Frees the last case's memory and threads first.
                case = LoadedCase(adapter, inputs=arrays, **fields)
                reply = Message({"setup_s": case.setup_s})
            else:
                answer: Callable[..., Message] = getattr(case, request)
                reply = answer(**fields)
        except MissingOperatorError as error:
            reply = _failure("missing", error)
        except Exception as error:
            reply = _failure("unsupported" if adapter.is_unsupported(error) else "error", error)
        if threads > 1:
            timing.settle()
        send(replies, reply)


def _take_pipes() -> tuple[IO[bytes], IO[bytes]]:
    """Move the pipes off the standard streams, where a library's prints would corrupt them."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return requests, replies


def _describe(adapter: Adapter) -> dict[str, Any]:
    return {
        "version": adapter.version,
        "executable": sys.executable,
        "python": platform.python_version(),
        "numpy": np.__version__,
        "build": adapter.describe_build(),
    }


def _failure(status: str, error: Exception) -> Message:
    detail = " ".join(str(error).split())
    if status == "error":
        detail = f"{type(error).__name__}: {detail}"
    return Message({"failure": status, "detail": detail})
