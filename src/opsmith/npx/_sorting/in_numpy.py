"""Handing a sort of values to NumPy, whose vectorised quicksort has no positions to carry.

That sort is unstable and rewrites NaN. Only zeros and NaNs can tie and yet differ, so those are
fetched from the data afterwards.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from opsmith._core.aliases import Array
from opsmith.ffi import get_function

_copy: Callable[..., Array | None] = get_function("npx.sort.copy_for_numpy")
_mend: Callable[..., Array] = get_function("npx.sort.mend")

# Below this, the hand-over costs more than it saves.
SMALLEST = 400


def sort_in_numpy(data: Array, axis: int | None, ascends: object) -> Array | None:
    """Return the sorted values, or None if NumPy would be slower or could give other bits."""
    if type(axis) is not int or type(ascends) is not bool:
        return None
    result = _copy(data, axis, None)
    if result is None:
        return None
    if ascends:
        result.sort(axis)
    else:
        reverse = np.negative if result.dtype.kind == "f" else np.invert
        reverse(result, out=result).sort(axis)
        reverse(result, out=result)
    return _mend(result, data, axis, ascends, result)
