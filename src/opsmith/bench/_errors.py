"""Mistakes in what was asked for."""

from collections.abc import Iterable
from difflib import get_close_matches


class UsageError(ValueError):
    """The request cannot be run as it stands; the message says why."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UsageError:
    choices = list(known)
    nearest = get_close_matches(name.lower(), choices)
    hint = f"Did you mean {' or '.join(nearest)}?" if nearest else f"Known: {', '.join(choices)}."
    return UsageError(f"unknown {kind} {name!r}. {hint}")
