"""The registry of packed functions: typed C++ functions, called by name."""

from collections.abc import Callable
from typing import Any

from opsmith._native import functions as _functions

__all__ = ["get_function", "list_functions"]


def list_functions() -> list[str]:
    """Return the name of every registered function, sorted."""
    return sorted(_functions)


def get_function(name: str) -> Callable[..., Any]:
    """Return the packed function called `name`.

    It takes all of its arguments, by position; `inspect.signature` and `help` list them.
    An unknown name raises ValueError.
    """
    if not isinstance(name, str):
        raise TypeError(f"get_function: name must be a string, got {type(name).__name__}")
    if name not in _functions:
        known = ", ".join(list_functions())
        raise ValueError(f"get_function: no function is called {name!r}; there are {known}")
    return _functions[name]
