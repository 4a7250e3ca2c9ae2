"""Remove the nodes whose result is one of their inputs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opsmith.onnx._facts import families
from opsmith.onnx._facts.rules import NO_ANSWER, entries, shape_of
from opsmith.onnx._facts.tensors import permutation
from opsmith.onnx._ir.graph import Node, Value, replace

_SUMS_OF_PRODUCTS = ("Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul")


def remove_no_op(node: Node) -> bool:
    """Return whether the node is gone."""
    find = _FINDERS.get(node.op)
    if not find or any(output.readers for output in node.outputs[1:]):
        return False
    try:
        same = find(node)
    except NO_ANSWER:
        return False
    if same:
        replace(node.output, same)
    return bool(same)


def _first_if(holds: Callable[[Node], Any]) -> Callable[[Node], Value | None]:
    return lambda node: node.inputs[0] if holds(node) else None


def _keeps_dtype(node: Node) -> bool:
    x, dtype = node.inputs[0], node.output.dtype
    return x is not None and x.dtype is not None and dtype is not None and x.dtype == dtype


def _keeps_shape(node: Node) -> bool:
    return shape_of(node) == node.output.shape


def _is_inference(node: Node) -> bool:
    return node.version >= 7 and (node.input(2) is None or _fill(node.inputs[2]) == 0)


def _is_whole_slice(node: Node) -> bool:
    return _keeps_shape(node) and all(step == 1 for step in entries(node, 4) or ())


def _is_in_order(node: Node) -> bool:
    return permutation(node) == list(range(len(shape_of(node))))


def _pads_nothing(node: Node) -> bool:
    return _keeps_shape(node) and all(width == 0 for width in entries(node, 1, "pads"))


def _fits(shape: Any, value: Value | None) -> bool:
    """Whether broadcasting with this shape leaves the value as it is."""
    if shape is None or value is None or len(shape) > (value.rank or 0):
        return False
    pairs = zip(reversed(shape), reversed(value.shape or ()), strict=False)
    return all(size in (1, other) for size, other in pairs)


def _fill(value: Value | None) -> Any:
    """Return the number that every element equals, or None."""
    producer = value and value.producer
    if value and producer and producer.op == "ConstantOfShape":
        array = producer.attributes.get("value", np.zeros(1))
    else:
        array = value and value.constant
    if not isinstance(array, np.ndarray) or not array.size or array.dtype.kind not in "biuf":
        return None
    first = array.flat[0]
    return first.item() if first in (0, 1) and (array == first).all() else None


def _beside(number: int, node: Node, commutes: bool) -> Value | None:
    """Return the operand that is left if the other is all `number`, and broadcasts to it."""
    a, b = node.inputs
    for kept, other in [(a, b), (b, a)] if commutes else [(a, b)]:
        if other and node.version >= 7 and _fits(other.shape, kept) and _fill(other) == number:
            return kept
    return None


def _plus_zero(node: Node) -> Value | None:
    """Adding 0 turns -0.0 into 0.0, unless the sign of a zero was a matter of rounding anyway."""
    kept = _beside(0, node, commutes=node.op == "Add")
    if kept is None or (kept.dtype is not None and kept.dtype.kind in "iu"):
        return kept
    source = kept.producer
    if source and source.op in ("Slice", "Split") and source.inputs[0]:
        source = source.inputs[0].producer
    return kept if source and source.op in _SUMS_OF_PRODUCTS else None


def _chosen(node: Node) -> Value | None:
    condition, if_true, if_false = node.inputs
    truth = _fill(condition)
    kept, other = (if_true, if_false) if truth else (if_false, if_true)
    if truth is None or not condition or not other:
        return None
    return kept if _fits(condition.shape, kept) and _fits(other.shape, kept) else None


_FINDERS: dict[str, Callable[[Node], Value | None]] = {
    "Identity": _first_if(lambda node: True),
    "Dropout": _first_if(_is_inference),
    "Cast": _first_if(_keeps_dtype),
    "CastLike": _first_if(_keeps_dtype),
    **dict.fromkeys([*families.RESHAPES, "Tile"], _first_if(_keeps_shape)),
    **dict.fromkeys(["Concat", "Max", "Min", "Sum"], _first_if(lambda node: len(node.inputs) == 1)),
    "Expand": _first_if(lambda node: _fits(entries(node, 1), node.inputs[0])),
    "Slice": _first_if(_is_whole_slice),
    "Transpose": _first_if(_is_in_order),
    "Pad": _first_if(_pads_nothing),
    "Mul": lambda node: _beside(1, node, commutes=True),
    "And": lambda node: _beside(1, node, commutes=True),
    "Or": lambda node: _beside(0, node, commutes=True),
    "Div": lambda node: _beside(1, node, commutes=False),
    "Pow": lambda node: _beside(1, node, commutes=False),
    "Add": _plus_zero,
    "Sub": _plus_zero,
    "Where": _chosen,
}
