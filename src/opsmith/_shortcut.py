"""Skipping the Python frame of an operator, which is a third of the cost of a tiny call."""

from collections.abc import Callable
from functools import partial, update_wrapper
from typing import Any, TypeVar, cast

from opsmith import _native

_Function = TypeVar("_Function", bound=Callable[..., Any])

_IGNORED = 0xFF
_PYTHON_ONLY = 0xFE


def shortcut(
    packed: Callable[..., Any],
    ignored: tuple[str, ...] = (),
    reordered: Callable[..., Any] | None = None,
) -> Callable[[_Function], _Function]:
    """Decorate a function that passes its arguments to those of the same names in `packed`.

    Calls then go straight to `packed`. The function itself still runs for a call that does not
    fit its signature, so the errors are Python's own; for one whose first argument is not a plain
    NumPy array; and for one that sets any parameter that `packed` lacks and that is not `ignored`.
    A call that meets a Dask array starts again in the operator's lazy form, if it has one.
    `reordered`, from `npx._memory_order`, may spare a large first argument its contiguous copy.
    """

    def decorate(function: _Function) -> _Function:
        code = function.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        positional_defaults = function.__defaults__ or ()
        required = code.co_argcount - len(positional_defaults)
        defaults = dict(zip(names[required:], positional_defaults, strict=False))
        defaults |= function.__kwdefaults__ or {}

        targets = dict.fromkeys(ignored, _IGNORED)
        targets |= {name: at for at, name in enumerate(_native.parameters[packed.__name__])}
        if unknown := targets.keys() - set(names):
            raise TypeError(f"{function.__name__} has no parameter {', '.join(sorted(unknown))}")
        native = _native.Shortcut(
            function,
            packed.__name__,
            names,
            tuple(map(defaults.get, names)),
            bytes(targets.get(name, _PYTHON_ONLY) for name in names),
            code.co_argcount,
            required,
            partial(reordered, packed) if reordered else None,
        )
        return cast("_Function", update_wrapper(native, function))

    return decorate
