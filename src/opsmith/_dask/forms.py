"""Which function builds the graph of a call."""

from collections.abc import Callable
from typing import Any

from opsmith import binary, npx
from opsmith._core.declaration import Operator
from opsmith._core.dispatch import Form
from opsmith._dask import shapes
from opsmith._dask.arguments import LazyCall
from opsmith._dask.batch_norm import batch_norm
from opsmith._dask.cross_entropy import softmax_cross_entropy
from opsmith._dask.dropout import dropout
from opsmith._dask.graph import by_blocks
from opsmith._dask.kernels import run_elementwise
from opsmith._dask.search import search
from opsmith._dask.topk import topk

# The blocks of these are not independent calls: they are merged or moved, or must know their place.
_OWN_GRAPHS: dict[Callable[..., Any], Callable[[LazyCall], Any]] = {
    binary.search: search,
    npx.arange_like: shapes.arange_like,
    npx.batch_norm: batch_norm,
    npx.broadcast_like: shapes.broadcast_like,
    npx.dropout: dropout,
    npx.reshape: shapes.reshape,
    npx.reshape_like: shapes.reshape,
    npx.shape_array: shapes.shape_array,
    npx.slice: shapes.slice_by_bounds,
    npx.slice_like: shapes.slice_like,
    npx.softmax_cross_entropy: softmax_cross_entropy,
    npx.topk: topk,
}


def find(callee: Any) -> Form | None:
    """Return the lazy form of an operator or an elementwise kernel, if it has one."""
    if not isinstance(callee, Operator):
        return lambda arguments: run_elementwise(callee, **arguments)
    if not callee.chunks:
        return None
    build = _OWN_GRAPHS.get(callee.function, by_blocks)
    return lambda arguments: build(LazyCall(callee, arguments))
