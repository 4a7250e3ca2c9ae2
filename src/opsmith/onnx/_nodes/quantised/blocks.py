"""ONNX Runtime's nodes on weights of a few bits, with a scale for each block of values."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.arguments import checked_axis
from opsmith.onnx._nodes.dense import matmul
from opsmith.onnx._nodes.indexing import check_indices
from opsmith.onnx._nodes.quantised.levels import dequantise
from opsmith.onnx._running.registry import Function, builds, computes


def unpacked(packed: Array, bits: int) -> Array:
    """Give each level on the last axis a byte. The first is in the lowest bits."""
    if bits not in (2, 4, 8):
        raise NotImplementedError(f"bits must be 2, 4 or 8, got {bits}")
    if bits == 8:
        return packed
    each = 8 // bits
    levels = np.empty((*packed.shape[:-1], packed.shape[-1] * each), np.uint8)
    for place in range(each):
        levels[..., place::each] = packed >> place * bits & (1 << bits) - 1
    return levels


class Blocks(NamedTuple):
    """A weight of shape `(outputs, depth)`. Each array has a row for each output."""

    packed: Array
    scales: Array
    zero_points: Array
    bits: int
    block_size: int
    depth: int

    def values(self, groups: Array | None = None) -> Array:
        """`groups` names the block of each column, if they are not in order."""
        levels = unpacked(self.packed, self.bits)[:, : self.depth]
        scales, zero_points, size = self.scales, self.zero_points, self.block_size
        if groups is not None:
            groups = groups[: self.depth]
            check_indices(groups, 0, scales.shape[1], "g_idx")
            scales, zero_points, size = scales[:, groups], zero_points[:, groups], 1
        values: Array = dequantise(levels, scales, zero_points, block_size=size)
        return values


def blocks_of(
    packed: Array, scales: Array, zero_points: Array | None, attributes: dict[str, Any]
) -> Blocks:
    """Check the inputs of a MatMulNBits node, which files give in various shapes."""
    outputs, depth, size = (attributes.get(name, 0) for name in ("N", "K", "block_size"))
    bits = attributes.get("bits", 4)
    if min(outputs, depth) < 1 or size < 16 or size & (size - 1):
        raise ValueError(
            f"N and K must be positive and block_size a power of 2 from 16 up, got {outputs}, "
            f"{depth} and {size}"
        )
    count = -(-depth // size)

    def in_rows(name: str, array: Array, width: int) -> Array:
        if array.size != outputs * width:
            raise ValueError(f"{name} must hold {outputs} rows of {width}, got shape {array.shape}")
        return array.reshape(outputs, width)

    if packed.dtype != np.uint8:
        raise TypeError(f"B must hold uint8, got {packed.dtype}")
    packed, scales = (
        in_rows("B", packed, count * size * bits // 8),
        in_rows("scales", scales, count),
    )
    if zero_points is None:
        zero_points = np.broadcast_to(np.uint8(1 << bits - 1), scales.shape)
    elif zero_points.dtype == np.uint8:
        zero_points = in_rows("zero_points", zero_points, -(-count * bits // 8))
        zero_points = unpacked(zero_points, bits)[:, :count]
    else:
        zero_points = in_rows("zero_points", zero_points, count)
    return Blocks(packed, scales, zero_points, bits, size, depth)


@builds("com.microsoft.MatMulNBits")
def build_matmul_on_blocks(
    node: Node,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
    weight_prepacked: int = 0,
) -> Function:
    if bits not in (2, 4, 8) or weight_prepacked:
        raise NotImplementedError("opsmith has only weights of 2, 4 or 8 bits, and not prepacked")
    attributes = node.attributes

    def multiply(
        x: Array,
        packed: Array,
        scales: Array,
        zero_points: Array | None = None,
        groups: Array | None = None,
        bias: Array | None = None,
    ) -> Any:
        if x.shape[-1:] != (K,):
            raise ValueError(f"A must have {K} values on its last axis, got shape {x.shape}")
        if packed.size == 0:  # It stands for a projection that was left out.
            result = np.zeros((*x.shape[:-1], N), np.float32)
        else:
            weight = blocks_of(packed, scales, zero_points, attributes).values(groups)
            result = matmul(x.astype(np.float32, copy=False), weight.T)
        if bias is not None:
            result += bias
        return result.astype(x.dtype, copy=False)

    return multiply


@computes("com.microsoft.GatherBlockQuantized")
def gather_blocks(
    table: Array,
    indices: Array,
    scales: Array,
    zero_points: Array | None = None,
    *,
    bits: int = 4,
    block_size: int = 128,
    gather_axis: int = 0,
    quantize_axis: int = 1,
) -> Any:
    picked, blocked = checked_axis(gather_axis, table.ndim), checked_axis(quantize_axis, table.ndim)
    is_packed = table.dtype == np.uint8
    if is_packed and picked:
        raise ValueError(f"gather_axis must be 0 for uint8 data, got {gather_axis}")
    count, block_size = table.shape[picked], block_size or table.shape[blocked]
    check_indices(indices, -count, count)
    levels, places = table.take(indices, picked), indices
    if picked == blocked:
        places, count, block_size = indices % count // block_size, -(-count // block_size), 1
    elif blocked > picked:
        blocked += indices.ndim - 1
    if scales.ndim != table.ndim or scales.shape[picked] != count:
        raise ValueError(f"scales of shape {scales.shape} do not suit data of shape {table.shape}")

    scales = scales.take(places, picked)
    if zero_points is not None:
        zero_points = zero_points.take(places, picked)
    if is_packed:
        levels = unpacked(levels, bits)
        if zero_points is None:
            zero_points = np.array(1 << bits - 1)
        else:
            zero_points = unpacked(zero_points, bits)[..., : scales.shape[-1]]
    return dequantise(levels, scales, zero_points, axis=blocked, block_size=block_size)
