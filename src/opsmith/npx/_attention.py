"""Scaled dot-product attention."""

from __future__ import annotations

from collections.abc import Callable

from opsmith._core.aliases import Arguments, Array, Operand
from opsmith._core.chunking import Axes, Layout
from opsmith._core.declaration import NoGradient, operator
from opsmith.ffi import get_function

__all__ = ["attention"]

_attention: Callable[..., Array] = get_function("npx.attention")


def _chunks(operands: Arguments, options: Arguments) -> Layout:
    query, key = operands["query"], operands["key"]
    outer = list(range(query.ndim - 2))
    shared: Axes = outer
    # A block must keep the ratio of query heads to key heads, and the place of the diagonal.
    whole: list[int | str] = ["keys", "queries"] if options["causal"] else ["keys"]
    if outer and key.shape[-3] != query.shape[-3]:
        shared = [*outer[:-1], None]
        whole += [] if key.shape[-3] == 1 else outer[-1:]
    inputs: dict[str, Axes] = {
        "query": [*outer, "queries", None],
        "key": [*shared, "keys", None],
        "value": [*shared, "keys", "columns"],
    }
    if "mask" in operands:
        inputs["mask"] = [*outer, "queries", "keys"][query.ndim - operands["mask"].ndim :]
    return Layout(inputs, [[*outer, "queries", "columns"]], whole, broadcast=["mask"])


@operator(_attention, gradient=NoGradient("not written yet"), chunks=_chunks)
def attention(
    query: Operand,
    key: Operand,
    value: Operand,
    mask: Operand | None = None,
    *,
    causal: bool = False,
    scale: float | None = None,
    out: Array | None = None,
) -> Array:
    """Return `softmax(query @ key.mT * scale + mask) @ value`, without storing the scores.

    The operands are read where they lie, so heads may be views of a projection or of a cache. A
    hidden key takes no part, even if it or its value is NaN. A query that sees no key gives zeros.

    Args:
        query: Of shape `(..., heads, queries, width)`, or `(queries, width)`.
        key: Of shape `(..., key_heads, keys, width)`. If `key_heads` is less than `heads`, it must
            divide it, and consecutive query heads share a key head.
        value: Of shape `(..., key_heads, keys, value_width)`.
        mask: Broadcasts to `(..., heads, queries, keys)`. Bools are True where a key is seen.
            Floats are added to the scaled scores, and -inf hides a key.
        causal: Whether a query sees no later token. The last query sees the last key, as a cache
            needs. It may go with a mask.
        scale: Multiplies the scores. None means `1 / sqrt(width)`.
        out: An array to receive the result, of shape `(..., heads, queries, value_width)`.

    >>> attention([[1.0], [1.0]], [[0.0], [0.0]], [[2.0, 4.0], [4.0, 8.0]], causal=True)
    array([[2., 4.],
           [3., 6.]])
    """
    return _attention(query, key, value, mask, causal, scale, out)
