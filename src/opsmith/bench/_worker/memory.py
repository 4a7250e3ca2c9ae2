"""The most host memory that a call holds at once, net of what was held before it."""

from __future__ import annotations

import ctypes
import gc
import re
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

_RESET_PEAK = "5"  # See proc(5), /proc/pid/clear_refs.
_RESIDENT_NOISE = 1 << 18  # The kernel counts pages in batches, and so is this far off.


def host_peak(run: Callable[[], Any], is_traced: bool) -> int | None:
    """Return the bytes, or None where they cannot be seen.

    Tracing counts Python's and NumPy's allocations exactly, and `is_traced` says that the library's
    arrays are among those. Only the resident size, on Linux, shows the rest.
    """
    gc.collect(1)
    before = _reset_resident_peak()
    tracemalloc.start()
    try:
        run()
        traced = tracemalloc.get_traced_memory()[1]
        overhead = tracemalloc.get_tracemalloc_memory()
    finally:
        tracemalloc.stop()
    if before is None:
        return traced if is_traced else None
    resident = _resident_peak() - before - overhead
    return resident if resident > traced + _RESIDENT_NOISE else traced


def _reset_resident_peak() -> int | None:
    # Otherwise the call would reuse freed pages that still count as resident.
    getattr(ctypes.CDLL(None), "malloc_trim", lambda pad: None)(0)
    try:
        Path("/proc/self/clear_refs").write_text(_RESET_PEAK)
        return _resident_peak()
    except (OSError, IndexError):
        return None


def _resident_peak() -> int:
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0])
