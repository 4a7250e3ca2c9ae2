"""Batch normalisation by given statistics."""

from functools import partial
from typing import Any

import numpy as np

from opsmith import npx
from opsmith._dask.arguments import is_set, to_axis
from opsmith._dask.graph import apply, call
from opsmith._dask.layers import Operands, Options
from opsmith._dask.layout import Axes, Layout
from opsmith._typing import Array
from opsmith.npx._normalization import _uses_batch


def batch_norm(operands: Operands, options: Options) -> Any:
    x = operands["x"]
    axis = to_axis(options["axis"], x, "batch_norm", "x")
    if _uses_batch(options["training"], options["use_global_stats"]):
        others = tuple(other for other in range(x.ndim) if other != axis)
        raise ValueError(
            "batch_norm: training=True updates the running statistics in place, which a lazy call "
            "cannot do. To normalise by the whole batch, leave it out, pass "
            f"x.mean({others}) and x.var({others}) as running_mean and running_var, and update "
            "your own from those"
        )
    axes = range(x.ndim)
    like_x = [name for name, array in operands.items() if array.ndim == x.ndim and name != "x"]
    inputs: dict[str, Axes] = {
        name: [axis] if array.ndim == 1 else axes for name, array in operands.items()
    }
    returns_all = is_set(options["output_mean_var"], "batch_norm", "output_mean_var")
    if returns_all:
        options["output_mean_var"] = False
    function = partial(call, npx.batch_norm, options)
    y = apply("batch_norm", function, operands, Layout(inputs, [axes], broadcast=like_x))
    if not returns_all:
        return y

    # These have the shapes of the running statistics, and need no block of x.
    statistics = []
    for at, name in enumerate(("running_mean", "running_var"), 1):
        own = range(operands[name].ndim)
        function = partial(_statistic, at, options["eps"], y.dtype)
        layout = Layout({name: own}, [own])
        statistics.append(apply("batch_norm", function, {name: operands[name]}, layout))
    return y, *statistics


def _statistic(at: int, eps: float, dtype: np.dtype[Any], blocks: dict[str, Array]) -> Any:
    (values,) = blocks.values()
    one = np.ones((1,) * values.ndim, dtype)
    return npx.batch_norm(values, one, one, values, values, eps, output_mean_var=True, axis=0)[at]
