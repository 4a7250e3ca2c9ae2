"""Runs the 16-bit floats of a model as float32, for which CPUs have the arithmetic.

A value is narrowed again only for a reader that needs it so, such as the graph's output.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from opsmith.onnx._ir.graph import Graph, Node, Value, constant, redirect, replace
from opsmith.onnx._nodes.casts import cast

_SINGLE = np.dtype(np.float32)
_CODES = {"float32": 1, "float16": 10, "bfloat16": 16}
# With one of these, a result's dtype does not follow its operands'.
_NAMES_A_DTYPE = frozenset({"dtype", "output_datatype", "output_dtype", "precision", "to"})
# Rounding to 16 bits decides what these give, and not just their last digits.
_SEES_ROUNDING = frozenset({"CastLike", "IsInf"})
_PRODUCTS = ("MatMul", "Gemm", "com.microsoft.FusedMatMul")


def widen_halves(graph: Graph) -> None:
    wide = cache(_widened)
    unrounded: dict[Value | None, Value] = {}
    for node in graph.nodes():
        if node.op == "Cast" and node.output.dtype == _SINGLE and node.inputs[0] in unrounded:
            replace(node.output, unrounded[node.inputs[0]])
        elif any(map(_is_half, node.inputs)) and _can_widen(node):
            if node.op == "Clip" and node.version >= 11 and node.output.dtype == np.float16:
                _state_bounds(node)
            node.set_inputs(
                wide(value) if _is_half(value) and not _is_weight(node, position) else value
                for position, value in enumerate(node.inputs)
            )
            for output in node.outputs:
                if _is_half(output) and output.readers:
                    unrounded[_narrow_for_readers(output)] = output


def _is_half(value: Value | None) -> bool:
    dtype = value.dtype if value else None
    return dtype is not None and dtype.itemsize == 2 and dtype.name in _CODES


def _can_widen(node: Node) -> bool:
    if node.subgraphs or node.op == "opsmith.Fallback" or node.attributes.keys() & _NAMES_A_DTYPE:
        return False
    if node.op in _SEES_ROUNDING or "Sequence" in node.op or "Optional" in node.op:
        return False
    if node.op == "Gather" and node.constant(0) is not None:
        return False  # Its rows are widened, and not the whole table.
    used = [*filter(None, node.inputs), *(output for output in node.outputs if output.readers)]
    return all(value.dtype is not None for value in used)


def _state_bounds(clip: Node) -> None:
    """One that is left out depends on the dtype."""
    limits = np.finfo(np.float16)
    for position, bound in enumerate((limits.min, limits.max), 1):
        clip.set_input(position, clip.input(position) or constant(bound))


def _is_weight(node: Node, position: int) -> bool:
    """A product widens these as it reads them."""
    return node.op in _PRODUCTS and position == 1 and node.constant(1) is not None


def _widened(value: Value) -> Value:
    if value.constant is not None:
        return constant(cast(value.constant, _SINGLE), value.name)
    source = value.producer.input(0) if value.producer and value.producer.op == "Cast" else None
    return source if source and source.dtype == _SINGLE else _cast_of(value, _SINGLE)


def _narrow_for_readers(value: Value) -> Value:
    narrow = _cast_of(value, value.dtype)
    narrow.name, value.dtype = value.name, _SINGLE
    redirect(value, narrow)
    return narrow


def _cast_of(value: Value, dtype: Any) -> Value:
    result = Node("Cast", [value], to=_CODES[dtype.name]).output
    result.dtype, result.shape = dtype, value.shape
    return result
