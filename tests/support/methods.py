"""Reading and forcing the methods among which the native operators choose."""

from contextlib import contextmanager

from opsmith.ffi import get_function

_lines = map(str.split, get_function("runtime.list_methods")().splitlines())
METHODS = {choice: methods for choice, *methods in _lines}

force_method = get_function("runtime.force_method")
last_method = get_function("runtime.last_method")


@contextmanager
def forcing(choice, method):
    """Within this, a call that the method cannot compute raises ValueError."""
    force_method(choice, method)
    try:
        yield
    finally:
        force_method(choice, None)
