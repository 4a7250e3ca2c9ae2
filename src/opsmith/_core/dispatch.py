"""The one hook by which a call leaves NumPy and the CPU. Dask and devices register with it."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NoReturn, TypeAlias

from opsmith._core.aliases import Arguments

# Makes a whole call in the operator's or the kernel's place.
Form: TypeAlias = Callable[[Arguments], Any]


class ArrayKind(NamedTuple):
    """Arrays that NumPy must not be left to convert."""

    # Whether any can exist yet: their library is never imported to find out.
    is_loaded: Callable[[], bool]
    matches: Callable[[Any], bool]
    # Raises TypeError, given a value that is or holds one, the operator and the parameter.
    refuse: Callable[[Any, str, str], NoReturn]
    # Given an `Operator` or a user kernel, its operands and its `device`: a form that makes the
    # call, or None if it is not this kind's to make.
    find_form: Callable[[Any, list[Any], object], Form | None]


KINDS: list[ArrayKind] = []


def register(kind: ArrayKind) -> None:
    """A later kind is asked first, since it is of a higher layer and may build on the others."""
    KINDS.insert(0, kind)


def find_form(callee: object, operands: Iterable[Any], device: object) -> Form | None:
    """Return what is to make a call, or None if it is for the CPU and NumPy arrays."""
    given = list(operands)
    for kind in KINDS:
        if form := kind.find_form(callee, given, device):
            return form
    return None


def is_cpu(device: object) -> bool:
    """Whether a `device` argument asks for no other than the CPU."""
    return device is None or (isinstance(device, str) and device == "cpu")
