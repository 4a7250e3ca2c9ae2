"""Turns a product of one-hot rows and a constant matrix into a look-up of the matrix's rows.

JAX and Flax spell an embedding so: `(x[..., None] == arange(n)).astype(float) @ table`.
"""

from __future__ import annotations

import numpy as np

from opsmith.onnx._ir.graph import Graph, Node, constant
from opsmith.onnx._ir.patterns import Anything, Constant, Match, Op, rewrite

_PRODUCT = Op("Cast", Op("Equal", Anything("x"), Constant("classes"))) @ Constant("table")


def look_up_one_hots(graph: Graph) -> None:
    rewrite(graph, _PRODUCT, _look_up)


def _look_up(match: Match) -> Node | None:
    x, classes, table = match["x"], match["classes"].constant, match["table"].constant
    if not x.shape or x.shape[-1] != 1 or classes.dtype not in (np.int32, np.int64):
        return None
    # An infinite weight makes NaN of the zeros that it meets.
    if not isinstance(table, np.ndarray) or table.ndim != 2 or not np.isfinite(table).all():
        return None
    count = len(table)
    if classes.ndim > len(x.shape) or classes.shape[-1:] != (count,):
        return None
    if not np.array_equal(classes.ravel(), np.arange(count)):
        return None

    # What equals no class gets a row of zeros, which is both row -1 and row `count`.
    padded = constant(np.pad(table, [(0, 1), (0, 0)]))
    bounds = [constant(np.array(each, classes.dtype)) for each in (-1, count)]
    squeezed = Node("Squeeze", [x, constant(np.array([-1]))])
    clipped = Node("Clip", [squeezed.output, *bounds])
    for node in (squeezed, clipped):
        node.origins = match.nodes[0].origins
        node.output.dtype, node.output.shape = classes.dtype, x.shape[:-1]
    return Node("Gather", [padded, clipped.output])
