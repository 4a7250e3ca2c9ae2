"""Weights that hold levels which were chosen elsewhere, and so are never rounded again.

This writes the bytes that native/ops/quantised/kernels/layout.h describes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from opsmith import _native
from opsmith._core.aliases import Array
from opsmith._core.weights import Weight, restore

_SPAN = 64
NIBBLE_BLOCK = 32
_LOW_NIBBLES, _HIGH_NIBBLES = np.uint64(0x0F0F_0F0F_0F0F_0F0F), np.uint64(0xF0F0_F0F0_F0F0_F0F0)
_NIBBLE = np.uint64(4)


def from_bytes(levels: Array, scales: Array, zero_points: Array) -> Weight:
    """Return `(levels - zero_points) * scales`, for int8 or uint8 levels.

    Each of the other two is one number, or a vector with one for each row.
    """
    rows, depth = levels.shape
    shift = 128 if levels.dtype == np.int8 else 0
    zero_points = zero_points.astype(np.float32) + shift
    header = [scales] if np.all(zero_points == 128) else [scales, zero_points]
    first = 4 * len(header)
    stored = np.zeros((rows, first + depth + -depth % _SPAN), np.uint8)
    for place, numbers in enumerate(header):
        stored.view(np.float32)[:, place] = numbers
    in_order = _native.functions["runtime.cast"](levels.view(np.uint8), np.dtype(np.uint8), None)
    np.bitwise_xor(in_order, np.uint8(shift), out=stored[:, first : first + depth])
    return restore(stored, levels.shape, "int8" if len(header) == 1 else "int8_affine")


def from_nibbles(
    packed: Array, depth: int, scales: Array, zero_points: Array, block_size: int, is_precise: bool
) -> Weight:
    """Return `(levels - zero_points) * scales`, for levels and zero points from 0 to 15.

    Args:
        packed: Rows of two levels a byte, the first in the low nibble.
        depth: How many levels of a row count.
        scales: For each row, one for each block.
        zero_points: Likewise.
        block_size: A multiple of `NIBBLE_BLOCK`, or at least `depth`.
        is_precise: Whether products keep all of the data's digits, at thrice the work.
    """
    rows, spans = len(packed), -(-depth // _SPAN)
    blocks = np.minimum(np.arange(2 * spans) * NIBBLE_BLOCK, depth - 1) // block_size
    parts = [np.ascontiguousarray(scales.take(blocks, 1), np.float32)]
    name = "int4_linear"
    if np.any(zero_points != 8):
        singles = np.ascontiguousarray(zero_points.take(blocks, 1), np.float32)
        parts.append((singles.view(np.uint32) >> 16).astype(np.uint16))  # As bfloat16.
        name = "int4_affine"
    parts.append(_paired_across_halves(packed, spans * _SPAN // 2))
    stored = np.concatenate([part.view(np.uint32).reshape(rows, spans, -1) for part in parts], 2)
    return restore(stored.view(np.uint8), (rows, depth), name + "_precise" * is_precise)


def _paired_across_halves(packed: Array, width: int) -> Array:
    """Give byte i of a block its levels i and i + 16, and not 2i and 2i + 1."""
    if packed.shape[1] < width:
        packed = np.pad(packed, ((0, 0), (0, width - packed.shape[1])))
    words = np.ascontiguousarray(packed[:, :width]).view(np.uint64)
    first, second = words[:, ::2], words[:, 1::2]
    even: Any = first & _LOW_NIBBLES | second << _NIBBLE & _HIGH_NIBBLES
    odd: Any = first >> _NIBBLE & _LOW_NIBBLES | second & _HIGH_NIBBLES
    pairs: Array = odd.view(np.uint8).astype(np.uint16)
    pairs <<= 8
    pairs |= even.view(np.uint8)
    return pairs


def stacked(weights: Sequence[Weight]) -> Weight:
    """Return the rows of matrices that have one width, and one format that stands for float32."""
    shape = sum(weight.shape[0] for weight in weights), weights[0].shape[1]
    stored = np.concatenate([weight._stored() for weight in weights])
    return restore(stored, shape, weights[0].format)
