"""Rotary embeddings: `x * cos + turned(x) * sin`, where each pair (a, b) is turned into (-b, a)."""

from __future__ import annotations

from opsmith.onnx._ir.graph import Graph, Node
from opsmith.onnx._ir.patterns import Anything, Constant, Match, OneOf, Op, Pattern, rewrite


def fuse_rotary(graph: Graph) -> None:
    if not graph.has("Neg"):
        return
    x = Anything("x")
    first, second = _slice(x, "first"), _slice(x, "second")
    halves = Op("Concat", -second, first, name="joined")
    stacked = Op("Concat", _column(-second, "left"), _column(first, "right"), name="joined")
    neighbours = Op("Reshape", stacked, Anything("shape"))
    turned = OneOf(halves, neighbours, name="turned")
    rewrite(graph, x * Anything("cos") + turned * Anything("sin"), _fused)


def _slice(x: Pattern, name: str) -> Pattern:
    return OneOf(*(Op("Slice", x, *[Constant()] * count) for count in (3, 4)), name=name)


def _column(x: Pattern, name: str) -> Pattern:
    return OneOf(Op("Unsqueeze", x), Op("Unsqueeze", x, Constant()), name=name)


def _taken(node: Node, rank: int, width: int) -> range | None:
    """Return the elements that a Slice takes, if it cuts only the last axis."""
    operands = [node.constant(position) for position in (1, 2, 3, 4)]
    if any(each is not None and each.size != 1 for each in operands) or operands[2] is None:
        return None
    start, end, axis, step = (1 if each is None else each.item() for each in operands)
    return range(width)[start:end:step] if axis in (-1, rank - 1) and step > 0 else None


def _fused(match: Match) -> Node | None:
    x = match["x"]
    if not x.shape or not isinstance(width := x.shape[-1], int) or width % 2:
        return None
    if x.dtype is None or x.dtype.name not in ("float16", "bfloat16", "float32", "float64"):
        return None
    rank, interleaved = len(x.shape), match.get("shape") is not None
    taken = [_taken(match.node(name), rank, width) for name in ("first", "second")]
    if interleaved:
        wanted = [range(0, width, 2), range(1, width, 2)]
        shapes = {match[name].shape for name in ("left", "right")}
        if shapes != {(*x.shape[:-1], width // 2, 1)} or match["turned"].shape != x.shape:
            return None
    else:
        wanted = [range(width // 2), range(width // 2, width)]
    if taken != wanted or match.node("joined").attributes["axis"] not in (
        -1,
        rank - 1 + interleaved,
    ):
        return None
    inputs = filter(None, map(match.get, ("x", "cos", "sin", "shape")))
    return match.or_unfused(Node("opsmith.Rotary", inputs, interleaved=interleaved))
