"""Make a program's results the caller's own.

A node may return a view of a feed, of a constant or of another result. Feeds and constants are
read-only, and so are their views.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from opsmith.onnx._nodes.memory import copied

_SMALL_BYTES = 4096  # Copying so few is quicker than finding out whether to.


def owned(results: Iterable[Any], taken: set[int]) -> list[Any]:
    """Return writable arrays in C order that share no memory. `taken` gains the buffers' ids."""
    return [
        each.copy()
        if type(each) is np.ndarray and each.nbytes <= _SMALL_BYTES
        else _own(each, taken)
        for each in results
    ]


def _own(result: Any, taken: set[int]) -> Any:
    if isinstance(result, list):
        return owned(result, taken)
    if result is None or isinstance(result, dict):
        return result and dict(result)
    if not isinstance(result, np.ndarray):
        return np.array(result, object if isinstance(result, str) else None)
    buffer = result if result.base is None else result.base
    fills_its_buffer = (
        type(buffer) is np.ndarray and buffer.flags.owndata and buffer.nbytes <= 2 * result.nbytes
    )
    if (
        result.flags.carray
        and fills_its_buffer
        and buffer.flags.writeable
        and id(buffer) not in taken
    ):
        taken.add(id(buffer))
        return result
    return copied(result)
