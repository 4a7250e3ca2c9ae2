"""Which function builds the graph of a call."""

from collections.abc import Callable
from typing import Any

from opsmith import binary, npx
from opsmith._core.declaration import Operator
from opsmith._core.dispatch import Form
from opsmith._dask.arguments import LazyCall
from opsmith._dask.batch_norm import batch_norm
from opsmith._dask.cross_entropy import softmax_cross_entropy
from opsmith._dask.dropout import dropout
from opsmith._dask.graph import by_blocks
from opsmith._dask.kernels import run_elementwise
from opsmith._dask.search import search
from opsmith._dask.topk import topk

# The blocks of these are not independent calls: they are merged, or must know their place.
_OWN_GRAPHS: dict[Callable[..., Any], Callable[[LazyCall], Any]] = {
    binary.search: search,
    npx.batch_norm: batch_norm,
    npx.dropout: dropout,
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
