"""The operators on Dask arrays. Dask itself is not imported until a call meets one of them.

An operator declares how its axes relate. Its operands are cut alike along those that may stay
chunked (`layout`, `chunks`), and each task calls the ordinary operator on NumPy blocks (`graph`).
"""

from typing import Any

from opsmith._core import dispatch
from opsmith._dask.arrays import has_dask, is_dask_array, is_dask_collection, refuse_dask


def register() -> None:
    dispatch.register(dispatch.ArrayKind(has_dask, is_dask_collection, refuse_dask, _find_form))


def _find_form(callee: object, operands: list[Any], device: object) -> dispatch.Form | None:
    if not (has_dask() and any(map(is_dask_array, operands))):
        return None
    from opsmith._dask.forms import find

    return find(callee)
