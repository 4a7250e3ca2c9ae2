"""`com.microsoft`'s Attention and MultiHeadAttention, which share their masks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.ffi import get_function
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.arguments import as_many_as_named
from opsmith.onnx._nodes.transformers.heads import (
    CAUSAL,
    UNBOUNDED,
    attended,
    merge_heads,
    refuse_inputs,
    split_heads,
    with_past,
)
from opsmith.onnx._running.registry import Function, builds

_fully_connected = get_function("npx.fully_connected")
_FILTER = -10000.0  # What is added to the score of a padding key, by default.


@builds("com.microsoft.Attention", "opsmith.PackedAttention")
def packed_attention(
    node: Node,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = _FILTER,
    do_rotary: int = 0,
    rotary_embedding_dim: int = 0,
    past_present_share_buffer: int = 0,
) -> Function:
    """Ours has no weights and no bias: its input is the projection."""
    if do_rotary or past_present_share_buffer:
        raise NotImplementedError("opsmith lacks do_rotary and past_present_share_buffer")
    attend = _attender(unidirectional, scale, mask_filter_value)
    gives_present = any(output.readers for output in node.outputs[1:])

    def results(
        x: Array,
        weights: Any = None,
        bias: Any = None,
        padding: Any = None,
        past: Any = None,
        score_bias: Any = None,
        _past_length: Any = None,  # Only a shared buffer needs it.
    ) -> tuple[Any, ...]:
        if weights is not None:
            x = _fully_connected(x, weights.T, bias, bias is None, None, False, None, None, None)
        sizes = qkv_hidden_sizes or [x.shape[-1] // 3] * 3
        if len(sizes) != 3 or sum(sizes) != x.shape[-1]:
            raise ValueError(f"a projection of {x.shape[-1]} does not split into three: {sizes}")
        parts = x[..., : sizes[0]], x[..., sizes[0] : -sizes[2]], x[..., -sizes[2] :]
        query, key, value = (split_heads("the projection", part, num_heads) for part in parts)
        if past is not None:
            key, value = with_past(key, value, *past)
        y = attend(query, key, value, padding, score_bias, key.shape[2] - query.shape[2])
        return y, np.stack((key, value)) if gives_present else None

    return as_many_as_named(node, results)


@builds("com.microsoft.MultiHeadAttention")
def multi_head_attention(
    node: Node,
    *,
    num_heads: int,
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = _FILTER,
) -> Function:
    refuse_inputs(node, past_sequence_length=8, cache_indirection=9)
    if not (node.input(1) and node.input(2)):
        raise NotImplementedError("opsmith lacks its packed QKV and packed KV")
    if any(output.readers for output in node.outputs[3:]):
        raise NotImplementedError("opsmith lacks its output 'qk'")
    attend = _attender(unidirectional, scale, mask_filter_value)

    def results(
        query: Array,
        key: Array,
        value: Array,
        bias: Any = None,
        padding: Any = None,
        score_bias: Any = None,
        past_key: Any = None,
        past_value: Any = None,
        *_: None,
    ) -> tuple[Any, ...]:
        hidden = query.shape[-1]
        if bias is not None:
            query = query + bias[:hidden]
        query = split_heads("query", query, num_heads)
        if key.ndim != 4:  # Otherwise they are a cache, to which the bias has been added.
            if bias is not None:
                key, value = key + bias[hidden : 2 * hidden], value + bias[2 * hidden :]
            key, value = split_heads("key", key, num_heads), split_heads("value", value, num_heads)
        key, value = with_past(key, value, past_key, past_value)
        offset = 0 if past_key is None else past_key.shape[2]
        return attend(query, key, value, padding, score_bias, offset), key, value, None

    return as_many_as_named(node, results)


def _attender(unidirectional: int, scale: float, filter_value: float) -> Function:
    def attend(query: Array, key: Array, value: Array, padding: Any, bias: Any, offset: int) -> Any:
        if padding is not None:
            is_seen = _seen(padding, len(query), key.shape[2])
            low = np.where(is_seen, np.float32(0), np.float32(filter_value))
            bias = low if bias is None else bias + low
        window = CAUSAL if unidirectional and query.shape[2] > 1 else UNBOUNDED
        y = attended(query, key, value, bias, scale or None, window, offset)
        return merge_heads(y).astype(query.dtype, copy=False)

    return attend


def _seen(padding: Array, batch: int, keys: int) -> Any:
    """A vector holds where each entry's keys end, and then perhaps where each entry's start."""
    if padding.ndim in (2, 3):
        return padding[:, None, None] > 0 if padding.ndim == 2 else padding[:, None] > 0
    if padding.shape not in ((batch,), (2 * batch,)):
        raise NotImplementedError(f"opsmith lacks masks of shape {padding.shape}")
    bounds, places = padding.reshape(-1, 1, 1, 1), np.arange(keys)
    is_seen = places < bounds[:batch]
    return is_seen if len(bounds) == batch else is_seen & (places >= bounds[batch:])
