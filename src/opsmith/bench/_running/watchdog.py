"""One thread for all of a process's time limits: starting one takes as long as a short request."""

import math
import threading
import time
from collections.abc import Callable


class Watchdog:
    def __init__(self, on_expiry: Callable[[], None]) -> None:
        self._on_expiry = on_expiry
        self._changed = threading.Condition()
        self._deadline = self._wakes_at = math.inf
        self._is_closed = False
        threading.Thread(target=self._watch, daemon=True).start()

    def arm(self, timeout_s: float) -> None:
        with self._changed:
            self._deadline = time.monotonic() + timeout_s
            if self._deadline < self._wakes_at:  # Otherwise it may sleep on, and disturb nothing.
                self._changed.notify()

    def disarm(self) -> None:
        with self._changed:
            self._deadline = math.inf

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()

    def _watch(self) -> None:
        with self._changed:
            while not self._is_closed:
                if self._deadline <= time.monotonic():
                    self._deadline = math.inf
                    self._on_expiry()
                self._wakes_at = self._deadline
                self._changed.wait(min(self._wakes_at - time.monotonic(), threading.TIMEOUT_MAX))
