"""Rotary embeddings whose cosines and sines come in tables."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.ffi import get_function
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.transformers.heads import split_heads
from opsmith.onnx._nodes.transformers.norms import rows_of
from opsmith.onnx._running.registry import Function, builds

_by_tables = get_function("npx.rope.by_tables")
_MOST_AXES = 4  # That it takes.


@builds("opsmith.Rotary")
def rotary(node: Node, *, interleaved: bool) -> Function:
    """`x * cos + turned(x) * sin`, where `turned` makes each pair (a, b) into (-b, a)."""

    def rotate(x: Array, cos: Array, sin: Array, *_: Any) -> Any:
        shape = x.shape
        if cos.shape != sin.shape or not 0 < cos.ndim <= x.ndim <= _MOST_AXES:
            return NotImplemented
        if cos.shape[-1] != shape[-1]:
            return NotImplemented
        for own, size in zip(cos.shape, shape[-cos.ndim :], strict=True):
            if own not in (1, size):
                return NotImplemented
        return _by_tables(x, cos, sin, shape[-1], interleaved, None)

    return rotate


@builds("RotaryEmbedding", since=23)
def rotary_embedding(
    node: Node, *, interleaved: int = 0, num_heads: int = 0, rotary_embedding_dim: int = 0
) -> Function:
    def embed(x: Array, cos: Array, sin: Array, positions: Any = None) -> Any:
        if positions is not None:
            cos, sin = rows_of(cos, positions), rows_of(sin, positions)
        return _embedded(x, cos, sin, num_heads, rotary_embedding_dim, interleaved)

    return embed


@builds("com.microsoft.RotaryEmbedding")
def microsoft_rotary_embedding(
    node: Node,
    *,
    interleaved: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    is_packed_batching: int = 0,
    scale: float = 1.0,
) -> Function:
    if is_packed_batching or scale != 1:
        raise NotImplementedError("opsmith lacks is_packed_batching, and any scale but 1")

    def embed(x: Array, positions: Array, cos: Array, sin: Array) -> Any:
        if positions.ndim < 2:  # It is that of the first token.
            positions = positions.item() + np.arange(x.shape[-2])[None]
        cos, sin = rows_of(cos, positions), rows_of(sin, positions)
        heads = num_heads or x.shape[-1] // max(2 * cos.shape[-1], 1)
        if rotary_embedding_dim:
            cos, sin = (table[..., : rotary_embedding_dim // 2] for table in (cos, sin))
        return _embedded(x, cos, sin, heads, rotary_embedding_dim, interleaved)

    return embed


def rotated(heads: Array, cos: Array, sin: Array, interleaved: int) -> Any:
    """The tables have a column for each pair. Elements beyond those pairs stay as they are."""
    width = 2 * cos.shape[-1]
    if interleaved:
        cos, sin = cos.repeat(2, -1), sin.repeat(2, -1)
    return _by_tables(heads, cos, sin, width, bool(interleaved), None)


def _embedded(x: Array, cos: Array, sin: Array, heads: int, width: int, interleaved: int) -> Any:
    by_head = x if x.ndim == 4 else split_heads("the input", x, heads)
    width = width or by_head.shape[3]
    if cos.ndim != 3 or 2 * cos.shape[2] != width:
        wanted = f"(batch, tokens, {width / 2:g})"
        raise ValueError(f"the cosines of the tokens must have shape {wanted}, got {cos.shape}")
    if x.ndim == 4:
        return rotated(x, cos[:, None], sin[:, None], interleaved)
    y = rotated(by_head.swapaxes(1, 2), cos[:, :, None], sin[:, :, None], interleaved)
    return y.reshape(x.shape)
