"""The standard Attention node."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.arguments import as_many_as_named
from opsmith.onnx._nodes.transformers.heads import (
    Window,
    attended,
    attended_in_stages,
    merge_heads,
    narrowed,
    split_heads,
    with_past,
)
from opsmith.onnx._running.registry import Function, builds


@builds("Attention", since=23)
def attention(
    node: Node,
    *,
    is_causal: int = 0,
    q_num_heads: int = 0,
    kv_num_heads: int = 0,
    scale: float | None = None,
    softcap: float = 0.0,
    qk_matmul_output_mode: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    softmax_precision: int | None = None,
) -> Function:
    """The softmax is in float32, or in float64 for such data, whatever `softmax_precision` says."""
    if qk_matmul_output_mode not in range(4):
        raise ValueError(f"qk_matmul_output_mode must be 0 to 3, got {qk_matmul_output_mode}")
    if (least := min(left_window_size, right_window_size)) < -1:
        raise ValueError(f"a window's size must be -1 or more, got {least}")
    sizes = (left_window_size, 0 if is_causal else right_window_size)
    window = Window(*(None if size < 0 else size for size in sizes))
    gives_scores = any(output.readers for output in node.outputs[3:])

    def results(
        query: Array,
        key: Array,
        value: Array,
        mask: Any = None,
        past_key: Any = None,
        past_value: Any = None,
        lengths: Any = None,
    ) -> tuple[Any, ...]:
        if not query.ndim == key.ndim == value.ndim or query.ndim not in (3, 4):
            got = f"{query.shape}, {key.shape} and {value.shape}"
            raise ValueError(f"Q, K and V must all have 3 axes or all have 4, got shapes {got}")
        if is_merged := query.ndim == 3:
            query = split_heads("Q", query, q_num_heads)
            key, value = split_heads("K", key, kv_num_heads), split_heads("V", value, kv_num_heads)
        key, value = with_past(key, value, past_key, past_value)
        queries, keys = query.shape[2], key.shape[2]

        offset = 0 if past_key is None else past_key.shape[2]
        if mask is not None:
            mask = _for_all_keys(mask, keys, query.dtype)
        if lengths is not None:
            if past_key is not None:
                raise ValueError("nonpad_kv_seqlen and past_key must not come together")
            lengths = lengths.reshape(len(query), 1, 1, 1)
            mask, offset = narrowed(mask, np.arange(keys) < lengths), lengths - queries

        scores = None
        if gives_scores or softcap > 0:
            mask = window.narrow(mask, queries, keys, offset)
            y, stages = attended_in_stages(query, key, value, mask, scale, softcap)
            scores = stages[qk_matmul_output_mode].astype(query.dtype, copy=False)
        else:
            y = attended(query, key, value, mask, scale, window, offset)
            y = y.astype(query.dtype, copy=False)
        return merge_heads(y) if is_merged else y, key, value, scores

    return as_many_as_named(node, results)


def _for_all_keys(mask: Array, keys: int, dtype: np.dtype[Any]) -> Any:
    """A short mask hides the keys beyond its end. One of integers is added, like one of floats."""
    if mask.dtype.kind in "iu":
        mask = mask.astype(dtype)
    if mask.ndim == 0 or mask.shape[-1] >= keys:
        return mask
    whole = np.full((*mask.shape[:-1], keys), False if mask.dtype == bool else -np.inf, mask.dtype)
    whole[..., : mask.shape[-1]] = mask
    return whole
