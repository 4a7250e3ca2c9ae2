"""Scaled dot-product attention."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from opsmith._core.aliases import Arguments, Array, Operand
from opsmith._core.chunking import Axes, Label, Layout
from opsmith._core.declaration import Forward, Gradient, Op, Wanted, operator
from opsmith._core.described import Described
from opsmith._core.dtypes import as_floats, kind_of
from opsmith.ffi import get_function

__all__ = ["attention"]

_attention: Callable[..., Array] = get_function("npx.attention")
_with_statistics = get_function("npx.attention.with_statistics")
_gradient = get_function("npx.attention.gradient")

_OPERANDS = ("query", "key", "value", "mask")


def _rule(op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
    query, *others = operands = [arguments[name] for name in _OPERANDS]
    options, narrow = (arguments["causal"], arguments["scale"]), None
    if {x.itemsize for x in operands if x is not None and kind_of(x.dtype) == "f"} == {2}:
        # The gradient needs the result and the statistics as they are before they are narrowed.
        described = (x if x is None else Described(x.shape, x.dtype) for x in operands)
        narrow = op(*described, causal=options[0], scale=options[1]).dtype
        query = as_floats(query, np.float32)
    kept, statistics = _with_statistics(query, *others, *options, None)
    kept.flags.writeable = False  # Or `y += x` would spoil the gradient in silence.

    def backward(grad: Array) -> dict[str, Array]:
        flags = [name in wanted for name in _OPERANDS]
        found = _gradient(query, *others, *options, kept, statistics, grad, *flags, None)
        names = [name for name in _OPERANDS if name in wanted]
        return dict(zip(names, found if len(names) > 1 else [found], strict=True))

    return kept if narrow is None else as_floats(kept, narrow.type), backward


def _chunks(operands: Arguments, options: Arguments) -> Layout:
    query, key = operands["query"], operands["key"]
    outer: list[Label] = list(range(query.ndim - 2))
    shared: Axes = outer
    # A block must keep the ratio of query heads to key heads, and the place of the diagonal.
    whole: list[Label] = ["keys", "queries"] if options["causal"] else ["keys"]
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


@operator(_attention, gradient=Gradient(_rule, _OPERANDS, may_be_named=("mask",)), chunks=_chunks)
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
