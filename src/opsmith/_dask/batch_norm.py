"""Batch normalisation by given statistics."""

from functools import partial
from typing import Any

import numpy as np

from opsmith import npx
from opsmith._core.aliases import Array
from opsmith._core.chunking import Layout
from opsmith._dask.arguments import LazyCall
from opsmith._dask.graph import apply, call


def batch_norm(lazy: LazyCall) -> Any:
    described, layout = lazy.check()
    first, *others = described if isinstance(described, tuple) else [described]
    function = partial(call, npx.batch_norm, lazy.options | {"output_mean_var": False})
    results = [apply(lazy.name, function, lazy.operands, layout, first)]

    # These have the shapes of the running statistics, and need no block of x.
    for at, (name, each) in enumerate(
        zip(("running_mean", "running_var"), others, strict=False), 1
    ):
        axes = range(each.ndim)
        function = partial(_statistic, at, lazy.options["eps"], each.dtype)
        own = {name: lazy.operands[name]}
        results.append(apply(lazy.name, function, own, Layout({name: axes}, [axes]), each))
    return tuple(results) if others else results[0]


def _statistic(at: int, eps: float, dtype: np.dtype[Any], blocks: dict[str, Array]) -> Any:
    (values,) = blocks.values()
    one = np.ones((1,) * values.ndim, dtype)
    return npx.batch_norm(values, one, one, values, values, eps, output_mean_var=True, axis=0)[at]
