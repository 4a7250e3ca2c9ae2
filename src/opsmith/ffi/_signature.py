"""Keywords and defaults for a user's packed function."""

from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

from opsmith import _native
from opsmith._core.shortcut import shortcut
from opsmith.ffi._registry import find

_Function = TypeVar("_Function", bound=Callable[..., Any])


def with_signature(name: str) -> Callable[[_Function], _Function]:
    """Decorate a function that passes its arguments on to the native function called `name`.

    Its parameters must include those of the native function, in any order. A call whose arrays
    are NumPy's then binds its keywords and defaults in C, and skips the Python body.
    """
    packed = find("with_signature", name)
    if not _native.parameters.get(name):
        raise ValueError(f"with_signature: {name!r} is no native function with parameters")

    def decorate(function: _Function) -> _Function:
        if not isinstance(function, FunctionType):
            raise TypeError(
                f"with_signature: it decorates a Python function, got {type(function).__name__}"
            )
        code = function.__code__
        keyword_only = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
        if code.co_posonlyargcount or set(keyword_only) - set(function.__kwdefaults__ or ()):
            raise TypeError(
                f"with_signature: {function.__name__} must have no positional-only parameter, "
                "and a default for each keyword-only one"
            )
        return shortcut(function, packed)

    return decorate
