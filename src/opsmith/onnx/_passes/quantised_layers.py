"""Turns products with quantised weights into layers whose `Weight` holds the file's own levels."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from opsmith._core.weight_levels import NIBBLE_BLOCK, from_bytes, from_nibbles
from opsmith.onnx._ir.graph import Graph, Node, Value, constant, fuse
from opsmith.onnx._nodes.quantised.blocks import Blocks, blocks_of, unpacked
from opsmith.onnx._nodes.quantised.levels import DEQUANTISE, dequantise, level_range

_FLOAT32 = 1  # TensorProto's number.
_ACCURACY_OF_BYTES = 4  # The `accuracy_level` at which MatMulNBits may round its data.
_ZERO = np.zeros((), np.float32)
_ONE = constant(np.ones((), np.float32))


def fuse_quantised_layers(graph: Graph, weights: str | None) -> None:
    """If `weights` names an integer format, data may be rounded where the file does not say so."""
    layers = _Layers(may_round=weights in ("int8", "int4"))
    rules: dict[str, Callable[[Node], None]] = {
        "Cast": layers.scaled_integers,
        "MatMul": layers.dequantised,
        "com.microsoft.DynamicQuantizeMatMul": layers.dynamic,
        "com.microsoft.MatMulIntegerToFloat": layers.integers_to_floats,
        "com.microsoft.MatMulNBits": layers.blocks,
    }
    for node in graph.each(*rules):
        rules[node.op](node)


class _Layers:
    """Each rule leaves alone what it cannot read, for the exact nodes to run or to refuse."""

    def __init__(self, may_round: bool) -> None:
        self._may_round = may_round
        self._shared: dict[Any, Any] = {}

    def scaled_integers(self, cast: Node) -> None:
        """`Cast(MatMulInteger(DynamicQuantizeLinear(x), w)) * scales`, or so with ConvInteger."""
        product, mul = _producer(cast.input(0)), cast.output.only_reader
        if not (product and product.op in ("MatMulInteger", "ConvInteger")):
            return
        if not (mul and mul.op == "Mul" and cast.attributes["to"] == _FLOAT32):
            return
        a, w, a_zero, w_zero = map(product.input, range(4))
        quantiser, scales = _quantiser(a, a_zero), _beside(cast.output, mul)
        w_scale = quantiser and _cofactor(scales, quantiser.outputs[1])
        if not (quantiser and w_scale and product.output.only_reader):
            return
        x, parts = quantiser.inputs[0], [quantiser, product, cast, mul]
        if product.op == "ConvInteger":
            if filters := _filters(w, w_scale, w_zero):
                fuse(parts, Node("Conv", [x, filters], **product.attributes))
        elif (other := _quantiser(w, w_zero)) and w_scale is other.outputs[1]:
            fuse(parts, Node("MatMul", [x, other.inputs[0]]))
        else:
            _make_dense(parts, x, self._once(_columns, w, w_scale, w_zero))

    def dynamic(self, node: Node) -> None:
        x, w, scale, zero_point, bias = map(node.input, range(5))
        _make_dense([node], x, self._once(_columns, w, scale, zero_point), bias)

    def integers_to_floats(self, node: Node) -> None:
        a, w, a_scale, scale, a_zero, zero_point, bias = map(node.input, range(7))
        if (quantiser := _quantiser(a, a_zero)) and a_scale is quantiser.outputs[1]:
            weight = self._once(_columns, w, scale, zero_point)
            _make_dense([quantiser, node], quantiser.inputs[0], weight, bias)

    def blocks(self, node: Node) -> None:
        def make(packed: Any, scales: Any, zero_points: Any, groups: Any) -> Any:
            blocks = blocks_of(packed, scales, zero_points, node.attributes)
            weight = _narrow(blocks, may_round) if groups is None else None
            return weight or blocks.values(groups)

        may_round = self._may_round or node.attributes.get("accuracy_level") == _ACCURACY_OF_BYTES
        x, *given, bias = map(node.input, range(6))
        weight = self._once(make, *given, options=node.attributes)
        _make_dense([node], x, weight, bias)

    def dequantised(self, matmul: Node) -> None:
        """The weight that is left is folded into floats."""

        def make(levels: Any, scales: Any, zero_points: Any) -> Any:
            blocks = _blocks_of_columns(levels, scales, zero_points, attributes)
            return blocks and _narrow(blocks, self._may_round)

        source = _producer(matmul.input(1))
        if source and source.op in DEQUANTISE and source.output.dtype == np.float32:
            attributes = source.attributes
            weight = self._once(make, *map(source.input, range(3)), options=attributes)
            _make_dense([source, matmul], matmul.input(0), weight)

    def _once(self, make: Callable[..., Any], *given: Value | None, options: Any = None) -> Any:
        """Return a weight from constants, or None. Layers that shared one still do.

        `options` are all else that it depends on.
        """
        levels, scales = given[:2]
        if not (levels and scales) or scales.dtype != np.float32:
            return None
        if any(value and value.constant is None for value in given):
            return None
        key = (*given, str(options))
        if key in self._shared:
            return self._shared[key]
        arrays = [value and value.constant for value in given]
        try:
            made = make(*arrays)
        except (IndexError, TypeError, ValueError):
            return None
        weight = None if made is None else constant(made)
        # A key keeps the file's arrays alive, so the others have none.
        reader = levels.only_reader
        if not reader or (reader.op in DEQUANTISE and not reader.output.only_reader):
            self._shared[key] = weight
        return weight


def _make_dense(
    parts: list[Node], x: Value | None, weight: Value | None, bias: Value | None = None
) -> None:
    if x and weight and (not bias or bias.shape == weight.constant.shape[:1]):
        fuse(parts, Node("opsmith.Dense", [x, weight, bias]))


def _producer(value: Value | None) -> Node | None:
    return value.producer if value else None


def _quantiser(levels: Value | None, zero_point: Value | None) -> Node | None:
    node = _producer(levels)
    is_dynamic = node and node.op == "DynamicQuantizeLinear"
    return node if node and is_dynamic and node.outputs[::2] == [levels, zero_point] else None


def _beside(value: Value, node: Node) -> Value | None:
    return node.input(1 if node.inputs[0] is value else 0)


def _cofactor(product: Value | None, factor: Value) -> Value | None:
    if product is factor:
        return _ONE
    mul = _producer(product)
    return _beside(factor, mul) if mul and mul.op == "Mul" and factor in mul.inputs else None


def _columns(levels: Any, scales: Any, zero_points: Any) -> Any:
    """From a matrix of bytes with a column for each output."""
    zero_points = _ZERO if zero_points is None else zero_points
    if levels.ndim != 2 or levels.dtype not in (np.int8, np.uint8) or not levels.size:
        return None
    if any(each.shape not in ((), (1,), levels.shape[1:]) for each in (scales, zero_points)):
        return None
    return from_bytes(levels.T, scales, zero_points)


def _filters(levels: Value | None, scale: Value, zero_point: Value | None) -> Value | None:
    """Convolutions have no integer kernels."""
    if not levels or any(each and each.constant is None for each in (levels, scale, zero_point)):
        return None
    w, scales = levels.constant, scale.constant
    zero_points = zero_point.constant if zero_point else None
    by_filter = (*w.shape[:1], *[1] * (w.ndim - 2))
    if scales.shape not in ((), (1,), by_filter, (1, *by_filter)):
        return None
    if zero_points is not None and zero_points.shape not in ((), (1,), w.shape[:1]):
        return None
    return constant(dequantise(w, scales.ravel(), zero_points, axis=0))


def _blocks_of_columns(
    levels: Any, scales: Any, zero_points: Any, attributes: dict[str, Any]
) -> Blocks | None:
    """Read the inputs of a DequantizeLinear node whose result has a column for each output."""
    ends = level_range(levels.dtype)
    if levels.ndim != 2 or not levels.size or not ends or ends[1] > 255:
        return None
    depth, outputs = levels.shape
    size, axis = attributes.get("block_size") or depth, attributes.get("axis", 1)
    shape = (-(-depth // size), outputs)
    if attributes.get("block_size"):
        is_suited = axis in (0, -2) and scales.shape == shape
    else:
        is_suited = scales.size == 1 or (axis in (1, -1) and scales.shape == (outputs,))
    if not is_suited or (zero_points is not None and zero_points.shape != scales.shape):
        return None

    zero_points = (_ZERO if zero_points is None else zero_points.astype(np.float32)) - ends[0]
    unsigned = levels.astype(np.int8 if ends[0] else np.uint8).view(np.uint8) + np.uint8(-ends[0])
    bits = 8 if ends[1] > 15 else 4
    if bits == 4:
        unsigned = np.pad(unsigned, ((0, depth % 2), (0, 0)))
        unsigned = unsigned[::2] | unsigned[1::2] << 4
    scales, zero_points = (np.broadcast_to(each, shape).T for each in (scales, zero_points))
    return Blocks(unsigned.T, scales, zero_points, bits, size, depth)


def _narrow(blocks: Blocks, may_round: bool) -> Any:
    """Return a `Weight` with just these values, or None if no integer format holds them."""
    packed, scales, zero_points, bits, size, depth = blocks
    if bits == 8:
        is_suited = may_round and size >= depth
        return from_bytes(packed[:, :depth], scales[:, 0], zero_points[:, 0]) if is_suited else None
    if size % NIBBLE_BLOCK and size < depth:
        return None
    if zero_points.dtype != np.uint8 and not np.isin(zero_points, np.arange(16)).all():
        return None
    if bits == 2:
        levels = unpacked(packed, bits)
        packed = levels[:, ::2] | levels[:, 1::2] << 4
    return from_nibbles(packed, depth, scales, zero_points, size, not may_round)
