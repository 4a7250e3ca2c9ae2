"""What a NumPy user would run in place of `opsmith.binary`."""

from __future__ import annotations

import numpy as np

from .wire import Array


def float_signs(operand: Array, nbits: int, axis: int = -1) -> Array:
    """Return float32 +1 and -1, from numbers or from uint8 that is packed along `axis`."""
    is_packed = operand.dtype == np.uint8
    ones = np.unpackbits(operand, axis, nbits) if is_packed else operand >= 0
    signs: Array = ones.astype(np.float32) * 2 - 1
    return signs


def unpack(codes: Array) -> Array:
    signs: Array = np.unpackbits(codes, -1).view(np.int8) * 2 - 1
    return signs


def as_columns(codes: Array) -> Array:
    """Lay codes out for `hamming` and `search`, since NumPy is slow to sum short rows."""
    return _words(codes).T.copy()


def hamming(a: Array, columns: Array) -> Array:
    return np.stack([_distances(row, columns) for row in _words(a)])


def search(queries: Array, columns: Array, k: int) -> tuple[Array, Array]:
    """Return the nearest codes' distances and indices, with ties to the lower index."""
    distances, indices = (
        np.empty((len(queries), k), np.int32),
        np.empty((len(queries), k), np.int64),
    )
    for row, query in enumerate(_words(queries)):
        every = _distances(query, columns)
        near = np.flatnonzero(every <= np.partition(every, k - 1)[k - 1])
        indices[row] = near[np.argsort(every[near], kind="stable")[:k]]
        distances[row] = every[indices[row]]
    return distances, indices


def _words(codes: Array) -> Array:
    return codes if codes.shape[-1] % 8 else codes.view(np.uint64)


def _distances(words: Array, columns: Array) -> Array:
    distances: Array = np.bitwise_count(columns ^ words[:, None]).sum(0, np.int32)
    return distances
