"""Top-k, which merges its shards' own, and so needs no axis whole."""

import math
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from opsmith import npx
from opsmith._core.aliases import Arguments, Array
from opsmith._core.chunking import Label, all_but
from opsmith._core.described import Described
from opsmith._dask.arguments import DaskArray, LazyCall, as_count, require_known
from opsmith._dask.chunks import flatten
from opsmith._dask.graph import by_blocks, map_grid
from opsmith._dask.ranking import Ranking, merge_rankings


def topk(lazy: LazyCall) -> Any:
    given, options = lazy.operands["data"], lazy.options
    k, ret_typ = as_count(options["k"], "topk", "k"), options["ret_typ"]
    described, layout = lazy.check(unknown=max(k, 1))
    if k < 0:
        return da.ones_like(given, described.dtype) if ret_typ == "mask" else by_blocks(lazy)

    data = flatten(given, "topk", "data") if layout.is_flat else given
    axis, ascends = int(*layout.whole), bool(options["is_ascend"])
    parts = map_grid("topk", partial(_rank, axis, k, ascends), {"data": data}, layout.inputs)
    parts = parts.merge(axis, partial(merge_rankings, axis, k, ascends))

    def result(field: str, dtype: np.dtype[Any]) -> DaskArray:
        select = partial(_finish, options, field, dtype)
        return parts.assemble(select, all_but(data, axis), (k,) * data.ndim, dtype)

    if ret_typ == "both":
        return result("values", described[0].dtype), result("indices", described[1].dtype)
    if ret_typ != "mask":
        return result("values" if ret_typ == "value" else "indices", described.dtype)
    require_known(data, axis, "topk", "data")
    indices = result("indices", np.dtype(np.int64))
    return _mask(given, indices, None if layout.is_flat else axis, described.dtype)


def _rank(axis: int, k: int, ascends: bool, blocks: dict[str, Array]) -> Ranking:
    length = blocks["data"].shape[axis]
    values, indices = npx.topk(blocks["data"], axis, min(k, length), "both", ascends)
    return Ranking(values, indices, length)


def _finish(options: Arguments, field: str, dtype: np.dtype[Any], ranking: Ranking) -> Array:
    # The length may be news, and `k` and `dtype` must suit it.
    row: Arguments = {"data": Described((ranking.length,), ranking.values.dtype), "axis": 0}
    npx.topk(**options | row)
    chosen: Array = getattr(ranking, field)
    return chosen.astype(dtype, copy=False)


def _mask(data: DaskArray, indices: DaskArray, axis: int | None, dtype: np.dtype[Any]) -> DaskArray:
    """Return ones at the indices, in the chunks of `data`."""
    axes = range(data.ndim)
    rows = [None] if axis is None else all_but(data, axis)
    # Only the shapes of its blocks matter, and to read the data would hold all of it in memory
    # until the last shard is ranked.
    is_known = not math.isnan(data.size)
    like = da.empty(data.shape, dtype=bool, chunks=data.chunks) if is_known else data
    operands = {"data": like, "indices": indices}
    function = partial(_mark, axis, data.shape, dtype)
    parts = map_grid("topk", function, operands, {"data": axes, "indices": rows}, locate=True)
    return parts.assemble(np.asarray, axes, data.shape, dtype)


def _mark(
    axis: int | None,
    shape: tuple[int, ...],
    dtype: np.dtype[Any],
    blocks: dict[str, Array],
    starts: dict[Label, int],
) -> Array:
    indices, mask = blocks["indices"], np.zeros(blocks["data"].shape, dtype)
    if axis is None:
        found = np.unravel_index(indices, shape or (1,))
        places = [each - starts.get(at, 0) for at, each in enumerate(found)]
    else:
        places = list(np.indices(indices.shape))
        places[axis] = indices - starts[axis]
    target = np.atleast_1d(mask)
    sizes = zip(places, target.shape, strict=True)
    inside = np.all([(place >= 0) & (place < size) for place, size in sizes], axis=0)
    target[tuple(place[inside] for place in places)] = 1
    return mask
