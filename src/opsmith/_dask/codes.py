"""Hamming distances and search, over shards of binary codes."""

import math
from functools import partial
from typing import Any

import numpy as np

from opsmith import binary
from opsmith._dask.arguments import (
    DaskArray,
    as_integer,
    refuse_placement,
    require_known,
    to_operand,
)
from opsmith._dask.graph import apply, call, map_grid
from opsmith._dask.layout import Layout, label_axes
from opsmith._dask.ranking import Ranking, merge_rankings
from opsmith._typing import Array
from opsmith.binary._operands import code_rows


def hamming(a: Any, b: Any, *, out: object) -> DaskArray:
    refuse_placement("hamming", out, None)
    operands = _to_codes("hamming", a=a, b=b)
    rows = {name: [name] * (array.ndim > 1) for name, array in operands.items()}
    layout = Layout({name: (*rows[name], None) for name in rows}, [(*rows["a"], *rows["b"])])
    return apply("hamming", partial(call, binary.hamming, {}), operands, layout)


def search(queries: Any, codes: Any, k: Any, *, mask: Any) -> tuple[DaskArray, DaskArray]:
    operands = _to_codes("search", queries=queries, codes=codes)
    if mask is not None:
        operands["mask"] = to_operand(mask, "search", "mask")
    rows = ["query"] * (operands["queries"].ndim > 1)
    layout = Layout({"queries": (*rows, None), "codes": ("code", None), "mask": ["code"]})
    labelled = label_axes("search", operands, layout)

    # A search of no codes checks the dtypes, and refuses a k that is negative or no integer.
    count = as_integer(k, "search", "k") or 0
    nothing = {
        name: np.empty((0,) * len(axes), operands[name].dtype) for name, axes in labelled.items()
    }
    binary.search(**nothing, k=0 if count > 0 else k)
    parts = map_grid("search", partial(_search_shard, count), operands, labelled)
    total = operands["codes"].shape[0]
    if not math.isnan(total):
        is_at_hand = isinstance(operands.get("mask"), np.ndarray)
        _check_count(count, total, int(operands["mask"].sum()) if is_at_hand else total)

    parts = parts.merge("code", partial(merge_rankings, -1, count, True))
    axes, shape = (*rows, None), (count,) * (len(rows) + 1)
    return (
        parts.assemble(partial(_finish, count, "values"), axes, shape, np.dtype(np.int32)),
        parts.assemble(partial(_finish, count, "indices"), axes, shape, np.dtype(np.int64)),
    )


def _to_codes(operator: str, **given: object) -> dict[str, Any]:
    def convert(value: object, operator: str, name: str) -> Any:
        array = to_operand(value, operator, name)
        if array.ndim:
            require_known(array, array.ndim - 1, operator, name)
        return array

    return dict(zip(given, code_rows(operator, convert, **given), strict=True))


def _search_shard(k: int, blocks: dict[str, Array]) -> Ranking:
    length = len(blocks["codes"])
    kept = int(np.count_nonzero(blocks["mask"])) if "mask" in blocks else length
    return Ranking(*binary.search(**blocks, k=min(k, kept)), length)


def _finish(k: int, field: str, ranking: Ranking) -> Array:
    _check_count(k, ranking.length, ranking.values.shape[-1])
    chosen: Array = getattr(ranking, field)
    return chosen


def _check_count(k: int, total: int, kept: int) -> None:
    if k > total:
        raise ValueError(f"search: k is {k}, but there are only {total} codes")
    if k > kept:
        raise ValueError(f"search: k is {k}, but mask keeps only {kept} codes")
