"""A function's parameters. `inspect` is slow to import, and to bind a call with."""

from collections.abc import Callable
from typing import Any, NamedTuple

from opsmith._core.aliases import Arguments


class Signature(NamedTuple):
    names: tuple[str, ...]
    positional: int  # How many of them may come by position.
    defaults: Arguments

    def bind(self, args: tuple[Any, ...], kwargs: Arguments) -> Arguments | None:
        """Return every argument by name, or None if the call does not fit."""
        given = dict(zip(self.names[: self.positional], args, strict=False), **kwargs)
        arguments = self.defaults | given
        fits = len(given) == len(args) + len(kwargs) and arguments.keys() == set(self.names)
        return arguments if fits else None


def signature_of(function: Callable[..., Any]) -> Signature:
    code = function.__code__
    names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    trailing = zip(
        names[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False
    )
    return Signature(names, code.co_argcount, dict(trailing) | (function.__kwdefaults__ or {}))
