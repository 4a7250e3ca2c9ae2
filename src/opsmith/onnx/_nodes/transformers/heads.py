"""What all attention nodes share. Heads are views of shape (batch, heads, tokens, width)."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from opsmith._core.aliases import Array
from opsmith.ffi import get_function
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.assembly import joined
from opsmith.onnx._nodes.memory import reshaped, widened

_by_token = get_function("npx.attention.by_token")
_batch_dot = get_function("npx.batch_dot")


def split_heads(name: str, x: Array, heads: int) -> Any:
    if x.ndim != 3 or heads < 1 or x.shape[2] % heads:
        wanted = f"(batch, tokens, {heads} heads * width)"
        raise ValueError(f"{name} must have shape {wanted}, got {x.shape}")
    batch, tokens, hidden = x.shape
    return x.reshape(batch, tokens, heads, hidden // heads).swapaxes(1, 2)


def merge_heads(x: Array) -> Any:
    batch, heads, tokens, width = x.shape
    return reshaped(x.swapaxes(1, 2), (batch, tokens, heads * width))


def with_past(key: Array, value: Array, past_key: Any, past_value: Any) -> tuple[Any, Any]:
    if past_key is None and past_value is None:
        return key, value
    if past_key is None or past_value is None:
        raise ValueError("past_key and past_value must come together")
    return joined((past_key, key), 2), joined((past_value, value), 2)


def refuse_inputs(node: Node, **positions: int) -> None:
    for name, position in positions.items():
        if node.input(position):
            raise NotImplementedError(f"opsmith lacks its input {name!r}")


def narrowed(mask: Any, is_seen: Any) -> Any:
    """Return a mask of bools or floats, or None, made to hide the keys that are not seen too."""
    if mask is None:
        return is_seen
    if mask.dtype == bool:
        return mask & is_seen
    return np.where(is_seen, mask, mask.dtype.type(-np.inf))


class Window(NamedTuple):
    """How many keys before and after its own a query sees. None is all of them."""

    before: int | None = None
    after: int | None = None

    def narrow(self, mask: Any, queries: int, keys: int, offset: Any) -> Any:
        """`offset` is the first query's own key: a number, or one for each entry of the batch."""
        if self == UNBOUNDED:
            return mask
        own, places = np.arange(queries)[:, None] + offset, np.arange(keys)
        if self.before is not None:
            mask = narrowed(mask, own - places <= self.before)
        return mask if self.after is None else narrowed(mask, places - own <= self.after)


UNBOUNDED, CAUSAL = Window(), Window(after=0)


def attended(
    query: Array, key: Array, value: Array, mask: Any, scale: Any, window: Window, offset: Any
) -> Any:
    """The result lies in memory token by token, so `merge_heads` copies nothing."""
    queries, keys = query.shape[2], key.shape[2]
    is_causal = window.after == 0 and isinstance(offset, int) and offset == keys - queries
    mask = (Window(window.before) if is_causal else window).narrow(mask, queries, keys, offset)
    return _by_token(query, key, value, mask, is_causal, scale, None).swapaxes(1, 2)


def attended_in_stages(
    query: Array, key: Array, value: Array, mask: Any, scale: Any, softcap: float, sinks: Any = None
) -> tuple[Any, list[Any]]:
    """Hold all the scores at once, for the options that the kernel lacks.

    Returns the result, and the scores as they are scaled, capped, masked and made into weights.
    `sinks` has a score for each head, which takes its share of the weight and has no value.
    """
    batch, heads, queries, width = query.shape
    if key.shape[1] == 0 or heads % key.shape[1]:
        raise ValueError(f"the {key.shape[1]} heads of the key must divide the query's {heads}")
    grouped = (batch, key.shape[1], heads // key.shape[1] * queries)
    scores = _batch_dot(widened(query).reshape(*grouped, width), widened(key), False, True, None)
    scaled = scores.reshape(batch, heads, queries, key.shape[2])
    scaled *= max(width, 1) ** -0.5 if scale is None else scale
    masked = capped = softcap * np.tanh(scaled / softcap) if softcap > 0 else scaled
    if mask is not None:
        mask = np.broadcast_to(mask, capped.shape)
        is_bool = mask.dtype == bool
        masked = narrowed(capped, mask) if is_bool else narrowed(capped + mask, mask != -np.inf)

    sink = -np.inf if sinks is None else widened(sinks).reshape(-1, 1, 1)
    lowest = np.finfo(masked.dtype).min  # It is finite, so that hidden keys get a weight of 0.
    largest = np.maximum(masked.max(-1, keepdims=True, initial=lowest), sink)
    weights = np.exp(masked - largest)
    total = weights.sum(-1, keepdims=True) + np.exp(sink - largest)
    weights /= np.where(total == 0, 1, total)

    result = _batch_dot(weights.reshape(*grouped, key.shape[2]), widened(value), False, False, None)
    result = result.reshape(batch, heads, queries, value.shape[3]).astype(query.dtype, copy=False)
    return result, [scaled, capped, masked, weights]
