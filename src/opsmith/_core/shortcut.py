"""Skipping the Python frame of an operator, which is a third of the cost of a tiny call."""

from collections.abc import Callable
from functools import WRAPPER_ASSIGNMENTS, partial, update_wrapper
from typing import Any, cast

from opsmith import _native
from opsmith._core.aliases import Decorated
from opsmith._core.signature import signature_of

# Where a parameter goes, if not to a position of the packed function.
_IGNORED, _PYTHON_ONLY, _DEVICE, _DROPPED = 0xFF, 0xFE, 0xFD, 0xFC


def shortcut(
    function: Decorated,
    packed: Callable[..., Any] | None,
    ignored: tuple[str, ...] = (),
    reordered: Callable[..., Any] | None = None,
    dispatch: Callable[..., Any] | None = None,
    dropped: str | None = None,
) -> Decorated:
    """Wrap a function that passes its arguments to those of the same names in `packed`.

    Calls then go straight to `packed`. The function itself still runs for a call that does not
    fit its signature, so the errors are Python's own; for one whose first argument is not a plain
    NumPy array; for one that sets any parameter that `packed` lacks and that is not `ignored`; and
    for all, if `packed` is None.

    `reordered` may spare a large first argument its contiguous copy. `dispatch` is offered a call
    on another `device` than the CPU, and one that has raised TypeError. Either may return
    NotImplemented. `dropped` is a keyword to accept and ignore, if the function lacks it.
    """
    names, positional, defaults = signature_of(function)
    targets = dict.fromkeys(ignored, _IGNORED)
    if packed:
        targets |= {name: at for at, name in enumerate(_native.parameters[packed.__name__])}
    if unknown := targets.keys() - set(names):
        raise TypeError(f"{function.__name__} has no parameter {', '.join(sorted(unknown))}")
    if dispatch:
        targets["device"] = _DEVICE
    if dropped and dropped not in names:
        names = (*names, dropped)
        targets[dropped] = _DROPPED
    native = _native.Shortcut(
        function,
        packed.__name__ if packed else None,
        names,
        tuple(map(defaults.get, names)),
        bytes(targets.get(name, _PYTHON_ONLY) for name in names),
        positional,
        sum(name not in defaults for name in names[:positional]),
        partial(reordered, packed) if reordered else None,
        dispatch,
    )
    copied = (*WRAPPER_ASSIGNMENTS, "__defaults__", "__kwdefaults__")
    return cast("Decorated", update_wrapper(native, function, copied))
