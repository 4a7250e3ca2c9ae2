"""Hamming distances between binary codes, and the search for the nearest."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

from opsmith._convert import to_array
from opsmith._lazy import DaskArrayError, lazy_form
from opsmith._typing import Array, Operand
from opsmith.binary._bits import PackedBits
from opsmith.binary._operands import code_rows, device_runner
from opsmith.ffi import get_function

_hamming: Callable[..., Array] = get_function("binary.hamming")
_search: Callable[..., tuple[Array, Array]] = get_function("binary.search")


def hamming(
    a: Operand | PackedBits,
    b: Operand | PackedBits,
    *,
    device: str | None = None,
    out: Array | None = None,
) -> Any:
    """Return how many bits differ between each row of `a` and each of `b`, as int32.

    Codes are PackedBits, or uint8 rows as `np.packbits` makes them. The result has shape
    `(len(a), len(b))`, less the axis of an operand that is a single 1-D code.

    >>> import numpy as np
    >>> hamming(np.uint8([[0], [255]]), np.uint8([[7], [1]]))
    array([[3, 1],
           [5, 7]], dtype=int32)
    """
    if device is None and type(a) is PackedBits and type(b) is PackedBits:
        rows, columns = a._host_rows, b._host_rows
        if rows is not None and columns is not None and a._nbits == b._nbits:
            return _hamming(rows, columns, out)
    if run := device_runner(device, a, b):
        return run(hamming, device, out, a=a, b=b)
    try:
        return _hamming(*code_rows("hamming", to_array, a=a, b=b), out)
    except DaskArrayError:
        pass
    return lazy_form(hamming)(a, b, out=out)


def search(
    queries: Operand | PackedBits,
    codes: Operand | PackedBits,
    k: int,
    *,
    mask: Operand | None = None,
) -> tuple[Array, Array]:
    """Return the int32 distances and int64 indices of each query's `k` nearest codes.

    The nearest come first, and ties go to the lower index. The codes are read in place, so they
    may be a memory-mapped file larger than the memory. If any argument is a Dask array, so are the
    results.

    Args:
        queries: PackedBits or uint8 rows. The results are `(len(queries), k)`, or `(k,)` for one
            1-D query.
        codes: PackedBits or uint8 rows of as many bits.
        k: At most the number of codes that `mask` keeps.
        mask: A bool for each code; only those that are True are searched.

    >>> import numpy as np
    >>> search(np.uint8([0]), np.uint8([[7], [1], [2], [0]]), 3)
    (array([0, 1, 1], dtype=int32), array([3, 1, 2]))
    """
    try:
        return _search(*code_rows("search", to_array, queries=queries, codes=codes), k, mask, None)
    except DaskArrayError:
        pass
    return cast("tuple[Array, Array]", lazy_form(search)(queries, codes, k, mask=mask))
