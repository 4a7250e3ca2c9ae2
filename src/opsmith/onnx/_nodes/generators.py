"""Nodes that make a tensor from a description."""

from __future__ import annotations

from math import ceil
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._ir.dtypes import dtype_of
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.arguments import as_many_as_named, integers
from opsmith.onnx._running.registry import Function, builds, computes


@builds("ConstantOfShape")
def constant_of_shape(node: Node, *, value: Any = None) -> Function:
    fill = np.zeros((), np.float32) if value is None else value.reshape(())

    def filled(shape: Array) -> Array:
        result = np.empty(integers(shape), fill.dtype)
        result[...] = fill
        return result

    return filled


@computes("Range")
def range_(start: Array, limit: Array, delta: Array, *, stash_type: int = 1) -> Array:
    first, end, step = start.item(), limit.item(), delta.item()
    if step == 0:
        raise ValueError("delta must not be 0")
    if start.dtype.kind == "i":
        # NumPy counts the elements in floats, which cannot tell large integers apart.
        count = len(range(first, end, step))
        if step == 1:
            return np.arange(first, first + count, dtype=start.dtype)
    else:
        count = ceil((end - first) / step)
    return np.asarray(first + np.arange(max(count, 0)) * step, start.dtype)


@builds("Dropout", since=7, random=True)
def dropout(node: Node, *, ratio: float = 0.5, seed: int | None = None) -> Function:
    has_bool_mask = node.version >= 10

    def dropped(x: Array, ratio: Any = None, training: Any = None) -> tuple[Array, Array]:
        share = 0.5 if ratio is None else ratio.item()
        if not (training and share):
            return x, np.broadcast_to(np.ones((), bool if has_bool_mask else x.dtype), x.shape)
        if not 0 <= share < 1:
            raise ValueError(f"ratio must be in [0, 1), got {share}")
        # The standard's tests expect this generator.
        kept = np.asarray(np.random.RandomState(seed).uniform(size=x.shape) >= share)
        return (x * kept / (1 - share)).astype(x.dtype), kept

    if len(node.outputs) == 1 and node.input(2) is None:
        return lambda x, *_: x
    return as_many_as_named(node, dropped)


@computes("EyeLike")
def eye_like(x: Array, *, dtype: int | None = None, k: int = 0) -> Array:
    if x.ndim != 2:
        raise ValueError(f"input must be a matrix, got shape {x.shape}")
    return np.eye(x.shape[0], x.shape[1], k, x.dtype if dtype is None else dtype_of(dtype))
