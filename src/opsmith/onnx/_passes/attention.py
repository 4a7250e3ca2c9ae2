"""Attention, from the two products and the softmax that exporters write for it."""

from __future__ import annotations

from functools import partial

import numpy as np

from opsmith.onnx._ir.graph import Graph, Node, Value, constant
from opsmith.onnx._ir.patterns import Anything, Match, OneOf, Op, Pattern, has, rewrite
from opsmith.onnx._nodes.transformers.spelt_out import HIDING, as_bools

_WIDE_FLOATS = (1, 11)  # As TensorProto numbers them.
_FLOATS = (*_WIDE_FLOATS, 10, 16)
_SHAPES = ("key_shape", "value_shape", "flat_shape", "swapped_shape")
_SCALED = ("query", "key", "scores")


def fuse_attention(graph: Graph) -> None:
    if not graph.has("Softmax"):
        return
    masks: dict[Value, Value] = {}  # Layers that share a bias share its mask.
    rewrite(graph, _attention(repeats_heads=True) | _attention(False), partial(_fused, masks))


def _is_single(value: Value) -> bool:
    """Scores have at least two axes, so this gives them no more."""
    return value.shape in ((), (1,), (1, 1))


def _number(value: Value) -> float:
    """NaN, unless the value is a single constant."""
    is_known = _is_single(value) and isinstance(value.constant, np.ndarray)
    return float(value.constant.item()) if is_known else np.nan


def _swaps_last_axes(node: Node) -> bool:
    order = list(node.attributes.get("perm", ()))
    return order == [*range(len(order) - 2), len(order) - 1, len(order) - 2]


def _transposed(key: Pattern) -> Pattern:
    """The newer exporter merges the leading axes around this, which would copy the key."""
    flat = Op("Transpose", Op("Reshape", key, Anything("flat_shape")), where=_swaps_last_axes)
    swapped = Op("Reshape", flat, Anything("swapped_shape"))
    return OneOf(swapped, Op("Transpose", key, where=_swaps_last_axes), name="transposed")


def _scaled(x: Pattern, name: str) -> Pattern:
    factor, divisor = (Anything(f"{name} {role}", _is_single) for role in ("factor", "divisor"))
    return OneOf(x * factor, x / divisor, x)


def _repeated(name: str) -> Pattern:
    expanded = Anything(name, lambda value: bool(value.producer and value.producer.op == "Expand"))
    return Op("Reshape", expanded, Anything(f"{name}_shape"))


def _masked(scores: Pattern) -> Pattern:
    """Up to two biases and one Where."""
    scores = OneOf(scores, name="unmasked")
    fill = Anything("fill", lambda value: _number(value) <= HIDING)

    def filled(x: Pattern) -> Pattern:
        # `masked_fill` may first give its mask the scores' shape.
        shape = Op("Shape", x, where=has(start=(0, None), end=None))
        flags = Op("Expand", Anything("hides"), shape) | Anything("hides")
        hides = Op("Cast", flags, where=_keeps_bools) | flags
        return Op("Where", Anything("shows"), x, fill) | Op("Where", hides, fill, x)

    bias = Anything("first bias")
    biased = OneOf(scores + bias, name="biased")
    twice = biased + Anything("second bias")
    return OneOf(scores, biased, twice, filled(scores), filled(biased), filled(scores) + bias)


def _keeps_bools(cast: Node) -> bool:
    return all(value and value.dtype == bool for value in (cast.inputs[0], cast.output))


def _attention(repeats_heads: bool) -> Pattern:
    if repeats_heads:
        key = _transposed(_repeated("key"))
    else:
        key = _transposed(Anything("key")) | Anything("key")
    scores = _masked(_scaled(_scaled(Anything("query"), "query") @ _scaled(key, "key"), "scores"))
    scores = Op("Cast", scores, where=has(to=_WIDE_FLOATS)) | scores
    weights: Pattern = Op("Softmax", scores, name="weights")
    zero = Anything("guard", lambda value: _number(value) == 0)
    weights = Op("Where", Op("IsNaN", weights), zero, weights) | weights
    weights = Op("Cast", weights, where=has(to=_FLOATS)) | weights
    return weights @ (_repeated("value") if repeats_heads else Anything("value"))


def _fused(masks: dict[Value, Value], match: Match) -> Node | None:
    softmax = match.node("weights")
    axis = softmax.attributes.get("axis", -1 if softmax.version >= 13 else 1)
    rank = softmax.output.rank
    if axis < -1 or (rank and axis not in (-1, rank - 1)):
        return None
    names = ("first bias", "second bias", "shows", "hides", *_SHAPES)
    others = [(name.split()[-1], match[name]) for name in names if match.get(name)]
    scale, varying = _scale(match)
    operands = [match["query"], match["key"], match["value"]]
    if [role for role, _ in others if role not in _SHAPES] == ["bias"]:
        others[:1] = _lone_bias(match, masks)
    others += varying
    whole = Node(
        "opsmith.Attention",
        [*operands, *(value for _, value in others)],
        roles=tuple(role for role, _ in others),
        scale=scale,
        fill=_number(match["fill"]) if match.get("fill") else -np.inf,
        axis=axis,
        key_is_transposed=match.get("transposed") is None,
        is_guarded=match.get("guard") is not None,
    )
    return match.or_unfused(whole)


def _scale(match: Match) -> tuple[float, list[tuple[str, Value]]]:
    """Return the product of the constant scales, and the others with their roles."""
    scale, varying = 1.0, []
    for name in _SCALED:
        for role, power in (("factor", 1), ("divisor", -1)):
            if value := match.get(f"{name} {role}"):
                if abs(number := _number(value)) > 0:
                    scale *= number**power
                else:
                    varying.append((role, value))
    return scale, varying


def _lone_bias(match: Match, masks: dict[Value, Value]) -> list[tuple[str, Value]]:
    bias, shape = match["first bias"], match["unmasked"].shape
    if isinstance(bias.constant, np.ndarray):
        if not bias.constant.any() and shape is not None and shape == match["weights"].shape:
            return []
        if bias not in masks:
            masks[bias] = constant(as_bools(bias.constant))
    elif bias not in masks:
        masks[bias] = Node("opsmith.Mask", [bias]).output
    return [("mask", masks[bias]), ("bias", bias)]
