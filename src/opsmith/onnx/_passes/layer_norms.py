"""Layer norms and RMS norms, from the means and roots that exporters write for them."""

from __future__ import annotations

from functools import partial

import numpy as np

from opsmith.onnx._ir.graph import Graph, Node, Value
from opsmith.onnx._ir.patterns import (
    Anything,
    Constant,
    Match,
    Number,
    OneOf,
    Op,
    Pattern,
    has,
    rewrite,
)

_NORMS = ("opsmith.LayerNorm", "opsmith.RMSNorm")


def fuse_layer_norms(graph: Graph) -> None:
    """Find each norm's core, and then let it take in the parameters around it."""
    if not graph.has("ReduceMean", *_NORMS):
        return
    x, gamma, beta = Anything("x"), Constant("gamma"), Constant("beta")
    mean = _mean(x, "mean")
    centred = x - mean
    # TensorFlow computes a slope and an intercept.
    slope = OneOf(_over_deviation(gamma, centred), name="slope")
    layer_norm = _over_deviation(centred, centred) | x * slope + (beta - mean * slope)
    rewrite(graph, layer_norm, partial(_core, "opsmith.LayerNorm"))
    rewrite(graph, _over_deviation(x, x), partial(_core, "opsmith.RMSNorm"))
    rewrite(graph, _norm(x) * gamma, _with_parameters)
    rewrite(graph, _norm(x, gamma) + beta, _with_parameters)


def _mean(x: Pattern, name: str) -> Pattern:
    keeps = has(keepdims=(1, None))
    means = Op("ReduceMean", x, where=keeps), Op("ReduceMean", x, Constant(), where=keeps)
    return OneOf(*means, name=name)


def _over_deviation(x: Pattern, centred: Pattern) -> Pattern:
    variance = _mean(centred**2 | centred * centred, "variance") + Number("epsilon")
    deviation = Op("Sqrt", variance) | variance**0.5
    inverse = OneOf(Op("Reciprocal", deviation), 1 / deviation, variance**-0.5)
    return x / deviation | x * inverse


def _norm(*inputs: Pattern) -> Pattern:
    return OneOf(*(Op(op, *inputs) for op in _NORMS), name="norm")


def _axes(mean: Node, x: Value) -> list[int] | None:
    """Return a mean's axes, counted from the end if that can be, and only if they are adjacent."""
    given = mean.attributes.get("axes", ()) if mean.constant(1) is None else mean.constant(1)
    axes = np.ravel(given).tolist()
    axes = sorted(axis - x.rank if x.rank and 0 <= axis < x.rank else axis for axis in axes)
    if not axes or axes[0] < 0 <= axes[-1]:
        return None
    return axes if axes == list(range(axes[0], axes[0] + len(axes))) else None


def _core(op: str, match: Match) -> Node | None:
    x, epsilon = match["x"], match.number("epsilon")
    axes = _axes(match.node("variance"), x)
    if not axes or (match.get("mean") and _axes(match.node("mean"), x) != axes):
        return None
    if match["epsilon"].constant.dtype.kind != "f" or not epsilon >= 0:
        return None
    return Node(op, _inputs(match), axes=axes, epsilon=epsilon)


def _with_parameters(match: Match) -> Node:
    norm = match.node("norm")
    return Node(norm.op, _inputs(match), **norm.attributes)


def _inputs(match: Match) -> list[Value]:
    return list(filter(None, map(match.get, ("x", "gamma", "beta"))))
