"""The cross-entropy, whose rows are reduced across blocks."""

from functools import partial
from typing import Any

import numpy as np

from opsmith import npx
from opsmith._core.aliases import Array
from opsmith._core.dtypes import as_floats, kind_of
from opsmith._dask.arguments import DaskArray, LazyCall
from opsmith._dask.graph import apply, call, map_grid

_Total = tuple[float, int]  # The sum of some rows' losses, and how many of them count.


def softmax_cross_entropy(lazy: LazyCall) -> DaskArray:
    (described, layout), options = lazy.check(), lazy.options
    if options["reduction"] == "none":
        function = partial(call, npx.softmax_cross_entropy, options)
        return apply(lazy.name, function, lazy.operands, layout, described)
    total = partial(_total, options["ignore_index"])
    parts = map_grid(lazy.name, total, lazy.operands, layout.inputs)
    for label in parts.labels:
        parts = parts.merge(label, _add)
    finish = partial(_finish, options["reduction"], described.dtype)
    return parts.assemble(finish, (), (), described.dtype)


def _total(ignore_index: int | None, blocks: dict[str, Array]) -> _Total:
    data, label = blocks["data"], blocks["label"]
    if kind_of(data.dtype) == "f" and data.itemsize < 4:  # The sum may overflow, and not the mean.
        data = as_floats(data, np.float32)
    total = npx.softmax_cross_entropy(data, label, ignore_index=ignore_index)
    ignored = 0 if ignore_index is None else np.count_nonzero(label == np.int64(ignore_index))
    return float(total), label.size - int(ignored)


def _add(totals: list[_Total]) -> _Total:
    sums, counts = zip(*totals, strict=True)
    return sum(sums), sum(counts)


def _finish(reduction: str, dtype: np.dtype[Any], part: _Total) -> Array:
    total, count = part
    with np.errstate(all="ignore"):
        return np.asarray(np.divide(total, count if reduction == "mean" else 1), dtype)
