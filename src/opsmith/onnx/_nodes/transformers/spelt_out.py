"""Attention that a model spells out as two products and a softmax, run as one call."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.ffi import get_function
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.arguments import Ints
from opsmith.onnx._nodes.transformers.heads import narrowed
from opsmith.onnx._running.registry import Function, builds, computes

# Beside a key that is seen, one whose score is this low has a weight of exactly 0.
HIDING = -1e9
_FEW = 256  # A smaller mask would save less than it takes to look at it.

_plain = get_function("npx.attention.spelt_out")
_guarded = get_function("npx.attention.spelt_out_with_guard")


@builds("opsmith.Attention")
def attention(
    node: Node,
    *,
    roles: Sequence[str],
    scale: float,
    fill: float,
    axis: int,
    key_is_transposed: bool,
    is_guarded: bool,
) -> Function:
    """`softmax(masked(query @ key.T * scale), axis) @ value`.

    Args:
        node: The node.
        roles: What each further input is. A `factor` or a `divisor` joins the scale. A `bias` is
            added to the scores, unless a `mask` for the kernel stands in for it. Scores become
            `fill` where `hides` is true or `shows` is not. With `key_shape` and `value_shape`, the
            key and the value have an axis of repeats, which those would merge into the heads.
            `flat_shape` and `swapped_shape` are the key's, before and after its transposition.
        scale: The constant part of the scale.
        fill: A score that hides a key.
        axis: The softmax's, which must be the last.
        key_is_transposed: Whether it comes as (..., width, tokens).
        is_guarded: Whether weights of NaN become 0.
    """
    kernel = _guarded if is_guarded else _plain

    def attend(query: Array, key: Array, value: Array, mask: Any, factor: float) -> Any:
        if axis != -1 and axis != query.ndim - 1:
            return NotImplemented
        if key_is_transposed:
            key = key.swapaxes(-2, -1)
        try:
            y = kernel(query, key, value, mask, False, factor, None)
        except ValueError:  # The nodes broadcast in more ways, or will say what is wrong.
            return NotImplemented
        if y.dtype is not value.dtype:
            y = y.astype(value.dtype)
        return y.swapaxes(-3, -2) if y.ndim > 2 else y

    def simple(query: Array, key: Array, value: Array, mask: Any = None, _: Any = None) -> Any:
        if not _are_paired(query, key.shape):
            return NotImplemented
        return attend(query, key, value, mask, scale)

    def general(query: Array, key: Any, value: Any, *others: Array) -> Any:
        given: dict[str, Any] = {}
        factor, bias = np.float64(scale), None
        for role, other in zip(roles, others, strict=True):
            given[role] = other
            if role in ("factor", "divisor"):
                factor = factor * other.item() if role == "factor" else factor / other.item()
            elif role == "bias":
                bias = other if bias is None else bias + other

        shape = key.shape
        if "key_shape" in given:
            shape = _merged_shape(key, given["key_shape"])
            if not shape or _merged_shape(value, given["value_shape"])[1:2] != shape[1:2]:
                return NotImplemented
            key, value = key[:, :, 0], value[:, :, 0]
        if not _are_paired(query, shape):
            return NotImplemented
        if "flat_shape" in given and not _swaps(shape, given["flat_shape"], given["swapped_shape"]):
            return NotImplemented

        mask = given.get("mask", bias)
        if "shows" in given or "hides" in given:
            is_seen = given["shows"] if "shows" in given else ~given["hides"]
            mask = narrowed(bias, is_seen)
            if fill > -np.inf and not _each_row_sees_a_key(mask):
                return NotImplemented
        return attend(query, key, value, mask, float(factor))

    return simple if tuple(roles) in ((), ("bias",), ("mask", "bias")) else general


@computes("opsmith.Mask")
def as_bools(bias: Array) -> Any:
    """Return where a bias is 0, if it only hides keys: the kernel then skips those altogether.

    A row that sees no key depends on the very numbers, so then the bias is returned as it is.
    """
    if bias.size < _FEW:
        return bias
    is_seen = bias == 0
    hidden = np.count_nonzero(bias <= np.float32(HIDING))
    only_hides = np.count_nonzero(is_seen) + hidden == bias.size
    return is_seen if only_hides and _each_row_sees_a_key(is_seen) else bias


def _each_row_sees_a_key(mask: Any) -> bool:
    is_seen = mask if mask.dtype == bool else mask > np.float32(HIDING / 2)
    return bool(np.atleast_1d(is_seen).any(-1).all())


def _are_paired(query: Array, key_shape: Ints) -> bool:
    """The kernel would share a key's heads among the query's in ways that MatMul refuses."""
    rank = query.ndim
    if rank != len(key_shape):
        return False
    return rank == 2 or (rank > 2 and key_shape[-3] in (1, query.shape[-3]))


def _merged_shape(repeated: Array, asked: Array) -> Ints:
    """Empty, unless `asked` just merges the heads of a broadcast array with their repeats."""
    if repeated.ndim != 5 or (repeated.shape[2] != 1 and repeated.strides[2] != 0):
        return ()
    batch, heads, repeats, tokens, width = repeated.shape
    merged = (batch, heads * repeats, tokens, width)
    return merged if _reshapes(asked, repeated.shape, merged) else ()


def _swaps(shape: Ints, first_asked: Array, second_asked: Array) -> bool:
    """Whether a Reshape, a Transpose and a Reshape do no more than swap the last two axes."""
    *leading, tokens, width = shape
    if not _reshapes(first_asked, shape, (prod(leading), tokens, width)):
        return False
    return _reshapes(second_asked, (prod(leading), width, tokens), (*leading, width, tokens))


def _reshapes(asked: Array, before: Ints, after: Ints) -> bool:
    """Whether Reshape, given the sizes `asked`, makes one shape into the other."""
    if asked.shape != (len(after),) or 0 in after:
        return False
    sizes: list[int] = asked.tolist()
    for axis, (size, wanted) in enumerate(zip(sizes, after, strict=True)):
        if size not in (wanted, -1) and not (size == 0 and before[axis : axis + 1] == (wanted,)):
            return False
    return sizes.count(-1) <= 1
