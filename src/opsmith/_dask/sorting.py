"""Sorting, which needs its axis whole, and top-k, which does not."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from opsmith import npx
from opsmith._dask.arguments import DaskArray, as_integer, require_known, to_axis
from opsmith._dask.graph import apply, call, map_grid
from opsmith._dask.layers import Operands, Options
from opsmith._dask.layout import Label, Layout
from opsmith._dask.ranking import Ranking, merge_rankings
from opsmith._typing import Array


def sort(op: Callable[..., Any], operands: Operands, options: Options) -> Any:
    """Run an operator that puts all of each row in order."""
    data, axis = _rows(op.__name__, operands["data"], options["axis"])
    require_known(data, axis, op.__name__, "data")
    _try_length(op, options, data.dtype, data.shape[axis])
    axes = range(data.ndim)
    function = partial(call, op, options | {"axis": axis})
    return apply(op.__name__, function, {"data": data}, Layout({"data": axes}, [axes] * 2, [axis]))


def topk(operands: Operands, options: Options) -> Any:
    given, ret_typ = operands["data"], options["ret_typ"]
    data, axis = _rows("topk", given, options["axis"])
    k = as_integer(options["k"], "topk", "k") or 0
    length = max(k, 0) if math.isnan(data.shape[axis]) else data.shape[axis]
    trial = _try_length(npx.topk, options, data.dtype, length)
    if k < 0 and ret_typ != "mask":
        return sort(npx.topk, operands, options)
    if k < 0:
        return da.ones_like(given, trial.dtype)

    axes, ascends = range(data.ndim), bool(options["is_ascend"])
    parts = map_grid("topk", partial(_rank, axis, k, ascends), {"data": data}, {"data": axes})
    parts = parts.merge(axis, partial(merge_rankings, axis, k, ascends))
    kept = [None if other == axis else other for other in axes]

    def result(field: str, dtype: np.dtype[Any]) -> DaskArray:
        select = partial(_finish, options, field, dtype)
        return parts.assemble(select, kept, (k,) * data.ndim, dtype)

    if ret_typ == "both":
        return result("values", trial[0].dtype), result("indices", trial[1].dtype)
    if ret_typ != "mask":
        return result("values" if ret_typ == "value" else "indices", trial.dtype)
    require_known(data, axis, "topk", "data")
    indices = result("indices", np.dtype(np.int64))
    return _mask(given, indices, None if options["axis"] is None else axis, trial.dtype)


def _rows(operator: str, data: DaskArray, axis: object) -> tuple[DaskArray, int]:
    """Return the data, flattened if the axis is None, and the axis to work along."""
    if axis is not None:
        return data, to_axis(axis, data, operator, "data")
    if data.ndim == 1:
        return data, 0
    for each in range(data.ndim):
        require_known(data, each, operator, "data")
    if data.size == 0:
        return da.zeros(0, dtype=data.dtype), 0
    # Dask's reshape is misled by empty chunks.
    return data.rechunk([tuple(filter(None, chunks)) for chunks in data.chunks]).reshape(-1), 0


def _try_length(op: Callable[..., Any], options: Options, dtype: np.dtype[Any], length: int) -> Any:
    """Call the operator on no rows of this length, against which it checks `k` and `dtype`."""
    return op(np.empty((0, length), dtype), **options | {"axis": 1})


def _rank(axis: int, k: int, ascends: bool, blocks: dict[str, Array]) -> Ranking:
    length = blocks["data"].shape[axis]
    values, indices = npx.topk(blocks["data"], axis, min(k, length), "both", ascends)
    return Ranking(values, indices, length)


def _finish(options: Options, field: str, dtype: np.dtype[Any], ranking: Ranking) -> Array:
    _try_length(npx.topk, options, ranking.values.dtype, ranking.length)  # It may be news.
    chosen: Array = getattr(ranking, field)
    return chosen.astype(dtype, copy=False)


def _mask(data: DaskArray, indices: DaskArray, axis: int | None, dtype: np.dtype[Any]) -> DaskArray:
    """Return ones at the indices, in the chunks of `data`."""
    axes = range(data.ndim)
    rows = [None] if axis is None else [None if other == axis else other for other in axes]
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
