"""Say why a time is absent, at the line of the user's script that asked for it."""

import inspect
import warnings


class BenchmarkWarning(UserWarning):
    """A backend is not installed, or failed, or a call had to guess what was meant."""


def warn(message: str) -> None:
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(message, BenchmarkWarning, stacklevel=level)
