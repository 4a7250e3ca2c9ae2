"""Mistakes in what was asked for."""

from collections.abc import Iterable
from difflib import get_close_matches

_MOST_LISTED = 20


class UsageError(ValueError):
    """The request cannot be run as it stands; the message says why."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> UsageError:
    choices = list(known)
    nearest = get_close_matches(name.lower(), choices)
    if nearest:
        hint = f"Did you mean {' or '.join(nearest)}?"
    else:
        more = len(choices) - _MOST_LISTED
        hint = f"Known: {', '.join(choices[:_MOST_LISTED])}{f' and {more} more' * (more > 0)}."
    return UsageError(f"unknown {kind} {name!r}. {hint}")
