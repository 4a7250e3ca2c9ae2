"""Choosing the chunks that a call's operands share, and cutting the operands so."""

import math
from collections.abc import Collection, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import TypeAlias

import dask
import dask.array as da
from dask.utils import parse_bytes

from opsmith._core.chunking import Axes, Label
from opsmith._dask.arguments import AnyArray, DaskArray, require_known
from opsmith._dask.arrays import is_dask_array

Chunks: TypeAlias = tuple[int, ...]  # Along one axis.


def share_chunks(
    operands: Mapping[str, AnyArray], labelled: Mapping[str, Axes], whole: Collection[Label]
) -> dict[Label, Chunks]:
    """Return the chunks of each label."""
    found: dict[Label, list[Chunks]] = {}
    for name, axes in labelled.items():
        for label, chunks in zip(axes, _chunks_of(operands[name]), strict=True):
            if label is not None:
                found.setdefault(label, []).append((sum(chunks),) if label in whole else chunks)
    shared = {label: _finest(each) for label, each in found.items()}
    for name, axes in labelled.items():
        if is_dask_array(operands[name]):
            _limit_blocks(operands[name], axes, whole, shared)
    return shared


def cut(array: AnyArray, axes: Axes, shared: Mapping[Label, Chunks]) -> DaskArray:
    """Return a Dask array in the shared chunks, and in one along each axis with no label."""
    wanted = _wanted(array, axes, shared)
    if not is_dask_array(array):
        return da.from_array(array.copy(), wanted)  # Older Dask would see later changes.
    if array.size == 0:  # Dask declines to rechunk some of these.
        return da.zeros(array.shape, dtype=array.dtype, chunks=wanted)
    changes = {
        axis: chunks
        for axis, chunks in enumerate(wanted)
        if _is_known(chunks) and chunks != array.chunks[axis]
    }
    return array.rechunk(changes) if changes else array


def flatten(array: DaskArray, operator: str, name: str) -> DaskArray:
    if array.ndim == 1:
        return array
    for axis in range(array.ndim):
        require_known(array, axis, operator, name)
    if array.size == 0:
        return da.zeros(0, dtype=array.dtype)
    # Dask's reshape is misled by empty chunks.
    return array.rechunk([tuple(filter(None, chunks)) for chunks in array.chunks]).reshape(-1)


def starts_of(chunks: Chunks) -> list[int]:
    """Return where each chunk starts; for unknown sizes, its number."""
    return [0, *accumulate(chunks[:-1])] if _is_known(chunks) else list(range(len(chunks)))


def _chunks_of(array: AnyArray) -> Sequence[Chunks]:
    return array.chunks if is_dask_array(array) else [(size,) for size in array.shape]


def _wanted(array: AnyArray, axes: Axes, shared: Mapping[Label, Chunks]) -> tuple[Chunks, ...]:
    sizes = zip(axes, array.shape, strict=True)
    return tuple((size,) if label is None else shared[label] for label, size in sizes)


def _is_known(chunks: Chunks) -> bool:
    return not math.isnan(sum(chunks))


def _finest(candidates: list[Chunks]) -> Chunks:
    """Return chunks that end wherever those of any candidate do."""
    first = candidates[0]
    if sum(first) == 1:
        return (1,)  # Beside empty chunks, Dask's own arithmetic would repeat the one element.
    if not _is_known(first) or all(chunks == first for chunks in candidates):
        return first
    ends = sorted({0}.union(*map(accumulate, candidates)))
    return tuple(end - start for start, end in pairwise(ends)) or (0,)


def _limit_blocks(
    array: DaskArray, axes: Axes, whole: Collection[Label], shared: dict[Label, Chunks]
) -> None:
    """Cut the other axes finer, if making one whole would give blocks that are too large."""
    if math.isnan(array.size):
        return
    configured = parse_bytes(dask.config.get("array.chunk-size")) // max(array.dtype.itemsize, 1)
    limit = max(configured, math.prod(array.chunksize), 1)
    for label in axes:
        largest = math.prod(map(max, _wanted(array, axes, shared)))
        if largest > limit and label is not None and label not in whole:
            step = max(max(shared[label]) * limit // largest, 1)
            shared[label] = tuple(
                min(step, size - start) for size in shared[label] for start in range(0, size, step)
            )
