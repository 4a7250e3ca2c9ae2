"""`com.microsoft`'s GroupQueryAttention, whose cache may be longer than what it holds."""

from __future__ import annotations

from typing import Any, TypeAlias

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.arguments import as_many_as_named
from opsmith.onnx._nodes.transformers.heads import (
    Window,
    attended,
    attended_in_stages,
    merge_heads,
    refuse_inputs,
    split_heads,
    with_past,
)
from opsmith.onnx._nodes.transformers.norms import rows_of
from opsmith.onnx._nodes.transformers.rotary import rotated
from opsmith.onnx._running.registry import Function, builds

Span: TypeAlias = tuple[int, int]  # Where an entry's new tokens start and end in the cache.

# Attributes that we lack, and the value of each that asks for nothing.
_UNUSED = {
    "causal": 1,
    "k_quant_type": "NONE",
    "qk_output": 0,
    "sliding_window_cache": 0,
    "v_quant_type": "NONE",
}


@builds("com.microsoft.GroupQueryAttention")
def group_query_attention(
    node: Node,
    *,
    num_heads: int,
    kv_num_heads: int,
    scale: float = 0.0,
    softcap: float = 0.0,
    smooth_softmax: int = 0,
    local_window_size: int = -1,
    do_rotary: int = 0,
    rotary_interleaved: int = 0,
    **others: Any,
) -> Function:
    for name, option in others.items():
        if _UNUSED.get(name) != option:
            raise NotImplementedError(f"opsmith lacks its attribute {name} = {option!r}")
    refuse_inputs(
        node, k_scale=12, v_scale=13, q_norm_weight=14, k_norm_weight=15, query_seqlens=16
    )
    if do_rotary and not (node.input(7) and node.input(8)):
        raise ValueError("do_rotary needs cos_cache and sin_cache")
    window = Window(local_window_size - 1 if local_window_size >= 0 else None, 0)
    no_sinks = np.zeros(1, np.float32) if smooth_softmax == 1 else None

    def attend(query: Array, key: Array, value: Array, bias: Any, sinks: Any, span: Span) -> Any:
        """For entries of the batch whose new tokens all have one span."""
        start, end = span
        first = 0 if window.before is None else max(start - window.before, 0)
        keys = slice(first, end)
        key, value = key[:, :, keys], value[:, :, keys]
        bias = None if bias is None else bias[..., keys]
        if sinks is None and softcap <= 0:
            return attended(query, key, value, bias, scale or None, window, start - first)
        mask = window.narrow(bias, query.shape[2], key.shape[2], start - first)
        return attended_in_stages(query, key, value, mask, scale or None, softcap, sinks)[0]

    def results(
        query: Array,
        key: Any,
        value: Any,
        past_key: Any,
        past_value: Any,
        last_places: Array,
        longest: Array,
        cos: Any = None,
        sin: Any = None,
        positions: Any = None,
        bias: Any = None,
        sinks: Any = None,
        *_: None,
    ) -> tuple[Any, ...]:
        query, key, value = _heads(query, key, value, num_heads, kv_num_heads)
        batch, tokens, total = len(query), query.shape[2], longest.item()
        held = 0 if past_key is None else past_key.shape[2]
        spans = _spans(last_places, batch, tokens, total, held)
        if do_rotary:
            if positions is None:
                positions = np.array(spans, np.int64).reshape(-1, 2)[:, :1] + np.arange(tokens)
            elif tokens == total:  # A first prompt takes only the first position.
                positions = positions.flat[0] + np.arange(tokens)[None]
            cos, sin = rows_of(cos, positions)[:, None], rows_of(sin, positions)[:, None]
            query, key = (rotated(x, cos, sin, rotary_interleaved) for x in (query, key))

        is_even = len(set(spans)) == 1
        if is_even and spans[0][0] == held == total - tokens:
            key, value = with_past(key, value, past_key, past_value)
        else:
            key = _written(past_key, key, spans, max(held, total))
            value = _written(past_value, value, spans, max(held, total))

        sinks = no_sinks if sinks is None else sinks
        if is_even:
            y = attend(query, key, value, bias, sinks, spans[0])
        else:
            y = np.empty_like(query)
            for entry, span in enumerate(spans):
                one = slice(entry, entry + 1)
                own_bias = bias if bias is None or len(bias) == 1 else bias[one]
                y[one] = attend(query[one], key[one], value[one], own_bias, sinks, span)
        return merge_heads(y), key, value, None

    return as_many_as_named(node, results)


def _heads(query: Array, key: Any, value: Any, heads: int, key_heads: int) -> tuple[Any, Any, Any]:
    if key is None and value is None:
        packed = split_heads("the packed query", query, heads + 2 * key_heads)
        return packed[:, :heads], packed[:, heads:-key_heads], packed[:, -key_heads:]
    if key is None or value is None or key.shape[:2] != query.shape[:2]:
        raise ValueError("key and value must come together, with the query's batch and tokens")
    key, value = split_heads("key", key, key_heads), split_heads("value", value, key_heads)
    return split_heads("query", query, heads), key, value


def _spans(last_places: Array, batch: int, tokens: int, total: int, held: int) -> list[Span]:
    """A first prompt starts at 0, and may end in padding."""
    lasts = last_places.reshape(-1).tolist()
    if len(lasts) != batch or not all(0 <= last < total for last in lasts):
        wanted = f"{batch} places under the total_sequence_length of {total}"
        raise ValueError(f"seqlens_k must hold {wanted}, got {lasts}")
    spans = [(0 if tokens == total else last + 1 - tokens, last + 1) for last in lasts]
    if not all(0 <= start <= held for start, _ in spans):
        raise ValueError(f"seqlens_k {lasts} does not suit {held} past and {tokens} new tokens")
    return spans


def _written(past: Any, new: Array, spans: list[Span], length: int) -> Array:
    batch, heads, tokens, width = new.shape
    if past is not None and (*past.shape[:2], *past.shape[3:]) != (batch, heads, width):
        wanted = f"({batch}, {heads}, tokens, {width})"
        raise ValueError(f"the past keys and values must have shape {wanted}, got {past.shape}")
    present = np.zeros((batch, heads, length, width), new.dtype)
    for entry, (start, _) in enumerate(spans):
        if start:
            present[entry, :, :start] = past[entry, :, :start]
        present[entry, :, start : start + tokens] = new[entry]
    return present
