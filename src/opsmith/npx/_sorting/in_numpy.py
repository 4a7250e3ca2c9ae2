"""Handing a sort of values to NumPy, whose vectorised quicksort has no positions to carry.

That sort is unstable and rewrites NaN, so it is used only where equal values have equal bits.
"""

from __future__ import annotations

import math

import numpy as np

from opsmith._core.aliases import Array
from opsmith._core.runtime import get_isa, get_num_threads

# Below this, the checks cost more than they save. Above that, Ctrl-C would wait for seconds.
SMALLEST, _LARGEST = 4096, 1 << 26
# Shorter rows are faster here, a vector of rows at a time; so is any row on more threads.
_SHORTEST_ROW, _MOST_THREADS = 40, 2
_SUBNORMAL = math.ulp(0.0)


def sort_in_numpy(data: Array, axis: object, ascends: object) -> Array | None:
    """Return the sorted values, or None if NumPy would be slower or could give other bits."""
    if type(axis) is not int or not -data.ndim <= axis < data.ndim or type(ascends) is not bool:
        return None
    is_faster = (
        data.itemsize >= 4
        and data.size <= _LARGEST
        and data.shape[axis] >= _SHORTEST_ROW
        and get_num_threads() <= _MOST_THREADS
        and get_isa() != "baseline"
    )
    if not is_faster or not data.dtype.isnative or not _ties_are_identical(data):
        return None
    if ascends:
        result = data.copy(order="C")
        result.sort(axis)
        return result
    reverse = np.negative if data.dtype.kind == "f" else np.invert
    result = reverse(data, order="C")
    result.sort(axis)
    reverse(result, out=result)
    return result


def _ties_are_identical(data: Array) -> bool:
    if data.dtype.kind in "iu":
        return True
    # A process that flushes subnormals compares them as zeros.
    if data.dtype.char not in "fd" or not _SUBNORMAL > 0:
        return False
    negative_zero = -(1 << (8 * data.itemsize - 1))
    return not math.isnan(data.min()) and int(data.view(f"i{data.itemsize}").min()) != negative_zero
