"""Backends that other packages register."""

from __future__ import annotations

from importlib import metadata

GROUP = "opsmith.backends"


def find_plugins() -> dict[str, metadata.EntryPoint]:
    # `entry_points(group=...)` needs Python 3.10.
    return {
        entry.name: entry
        for distribution in metadata.distributions()
        for entry in distribution.entry_points
        if entry.group == GROUP
    }
