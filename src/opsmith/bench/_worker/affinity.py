"""Confine a library that takes no thread count to as many CPUs."""

from __future__ import annotations

import ctypes
import os
from pathlib import Path


def confine_to(count: int) -> bool:
    """Bind this thread, and those that it starts, to `count` CPUs. Return whether that worked."""
    if not hasattr(os, "sched_setaffinity"):
        return False
    # Where the scheduler has put us is likelier to be free than CPU 0 is.
    current = ctypes.CDLL(None).sched_getcpu()
    allowed = sorted(os.sched_getaffinity(0), key=lambda cpu: (cpu != current, cpu))
    first_of_core: dict[str, int] = {}
    for cpu in allowed:
        first_of_core.setdefault(_core_of(cpu), cpu)
    whole_cores_first = list(dict.fromkeys([*first_of_core.values(), *allowed]))
    try:
        os.sched_setaffinity(0, whole_cores_first[:count])
    except OSError:
        return False
    return True


def _core_of(cpu: int) -> str:
    try:
        return Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
    except OSError:
        return str(cpu)
