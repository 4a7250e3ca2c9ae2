"""Turns convolutions with constant weights into opsmith's own, and folds their neighbours in.

Those are zero padding, a spare axis, and the scaling and shifting of channels on either side.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith.onnx._ir.graph import Graph, Node, Value, constant, fuse
from opsmith.onnx._passes.channel_affines import LARGEST_SHIFT, Affine, affine_of

_PER_AXIS = ("dilations", "kernel_shape", "strides")


def fuse_convolutions(graph: Graph) -> None:
    for node in graph.each("Conv", "ConvTranspose"):
        weight, groups = node.constant(1), node.attributes.get("group", 1)
        if not isinstance(weight, np.ndarray) or weight.ndim not in (3, 4, 5) or not weight.size:
            continue
        if weight.dtype.kind != "f" or groups < 1 or len(weight) % groups:
            continue
        layer = _Layer(node)
        layer.take_later_affines()
        if not layer.is_transposed:
            layer.take_spare_axis()
            layer.take_later_affines()
            layer.take_padding()
            layer.take_earlier_affines()
        fuse(layer.parts, layer.as_node())


class _Layer:
    """A convolution as it takes in its neighbours. Its weights are scaled once, at the end."""

    def __init__(self, node: Node) -> None:
        self.parts = [node]
        self.is_transposed = node.op == "ConvTranspose"
        self._op = f"opsmith.{node.op}"
        self._attributes = dict(node.attributes)
        self._x, self._bias = node.input(0), node.input(2)
        self._stored, self._weight = node.input(1), node.constant(1)
        self._groups = node.attributes.get("group", 1)
        counts = len(self._weight), int(self._weight.shape[1] * self._groups)
        self._filters: int = counts[self.is_transposed]
        self._channels: int = counts[not self.is_transposed]
        self._earlier: Affine | None = None
        self._later: Affine | None = None
        has_fixed_bias = not self._bias or np.shape(self._bias.constant) == (self._filters,)
        # Scaling 16-bit weights would round them again.
        self._takes_affines = has_fixed_bias and self._weight.itemsize >= 4

    def take_later_affines(self) -> None:
        while self._takes_affines and (reader := self.parts[-1].output.only_reader):
            found = affine_of(reader, self._weight.ndim, self._filters)
            joined = found and (self._later or Affine()).then(found[1])
            if not joined or not joined.can_fold():
                return
            self._later = joined
            self.parts.append(reader)

    def take_earlier_affines(self) -> None:
        """A shift would change the padding too, so a padded layer takes only scales."""
        pads = self._pads()
        largest_shift = LARGEST_SHIFT if pads and not any(pads) else 0
        while self._takes_affines and self._x and self._x.only_reader:
            node = self._x.producer
            found = affine_of(node, self._weight.ndim, self._channels)
            if not node or not found or not self._keeps_shape(node, found[0]):
                return
            joined = found[1].then(self._earlier or Affine())
            if np.abs(joined.shift).max() > largest_shift or not joined.can_fold():
                return
            self._x, self._earlier = found[0], joined
            self.parts.insert(0, node)

    def _keeps_shape(self, node: Node, operand: Value) -> bool:
        """Whether the node's constants surely give its operand no more axes or channels."""
        if operand.shape and operand.shape[1:2] == (self._channels,):
            return bool(operand.rank == self._weight.ndim)
        constants = [value.constant for value in node.inputs if value and value is not operand]
        is_scalar = all(each.size == 1 for each in constants)
        has_rank = operand.rank == self._weight.ndim or all(each.ndim < 3 for each in constants)
        return node.op == "BatchNormalization" or (is_scalar and has_rank)

    def take_padding(self) -> None:
        node, pads, rank = self._x and self._x.producer, self._pads(), self._weight.ndim
        if not node or node.op != "Pad" or not pads or not (added := _zero_padding(node, rank)):
            return
        before, after = added[:rank], added[rank:]
        if min(added) < 0 or any(before[:2] + after[:2]):
            return
        totals = [old + new for old, new in zip(pads, before[2:] + after[2:], strict=True)]
        self._attributes.update(auto_pad="NOTSET", pads=totals)
        self._x = node.input(0)
        self.parts.insert(0, node)

    def take_spare_axis(self) -> None:
        """Some exporters have only 2-D layers, and put a 1-D one between Unsqueeze and Squeeze."""
        first, last = self._x and self._x.producer, self.parts[-1].output.only_reader
        if not first or not last or (first.op, last.op) != ("Unsqueeze", "Squeeze"):
            return
        axis = _spatial_axis(first)
        if self._weight.ndim != 4 or axis is None or axis != _spatial_axis(last):
            return
        if self._weight.shape[2 + axis] != 1 or any(self._attributes.get("pads", ())[axis::2]):
            return
        for name in self._attributes.keys() & {*_PER_AXIS, "pads"}:
            self._attributes[name] = self._attributes[name][1 - axis :: 2]
        self._x, self._weight = first.input(0), self._weight.squeeze(2 + axis)
        self.parts = [first, *self.parts, last]

    def _pads(self) -> list[int] | None:
        """Return None if they depend on the data's shape, or are not valid."""
        automatic, count = self._attributes.get("auto_pad", "NOTSET"), 2 * (self._weight.ndim - 2)
        pads = list(self._attributes.get("pads") or [0] * count)
        if automatic == "VALID" or (automatic.startswith("SAME") and self._is_pointwise()):
            return [0] * count
        return pads if automatic == "NOTSET" and len(pads) == count and min(pads) >= 0 else None

    def _is_pointwise(self) -> bool:
        return bool(max(self._weight.shape[2:]) == 1)

    def as_node(self) -> Node:
        weight, bias = self._weight, self._bias
        if self._earlier or self._later:
            weight, shift = self._folded()
            bias = constant(shift.astype(weight.dtype))
        is_same = self._stored and weight is self._stored.constant
        inputs = [self._x, self._stored if is_same else constant(weight), bias]
        return Node(self._op, inputs, **self._attributes)

    def _folded(self) -> tuple[Any, Any]:
        earlier, later = self._earlier or Affine(), self._later or Affine()
        # As (groups, filters, channels, taps), or with the middle two swapped if transposed.
        weight = self._weight.reshape(
            self._groups, len(self._weight) // self._groups, *self._weight.shape[1:2], -1
        )
        of_filters, of_channels = (2, 1) if self.is_transposed else (1, 2)
        bias = self._bias.constant if self._bias else np.zeros(self._filters)
        if np.any(earlier.shift):
            shifts = self._along(of_channels, earlier.shift)
            bias = bias + (weight.sum(3, np.float64, keepdims=True) * shifts).sum(2).ravel()
        factors = self._along(of_filters, later.scale) * self._along(of_channels, earlier.scale)
        if np.any(factors != 1):
            weight = weight * factors.astype(weight.dtype)
        return weight.reshape(self._weight.shape), bias * later.scale + later.shift

    def _along(self, axis: int, numbers: Any) -> Any:
        if not np.ndim(numbers):
            return np.asarray(numbers)
        return numbers.reshape(self._groups, *((-1, 1) if axis == 1 else (1, -1)), 1)


def _integers(node: Node, position: int, name: str) -> list[int] | None:
    """Return what an input holds, or in early opsets an attribute, if that is constant."""
    given = node.attributes.get(name, node.constant(position))
    return None if given is None else list(np.ravel(given).tolist())


def _spatial_axis(node: Node) -> int | None:
    """Return which axis of a plane an Unsqueeze or a Squeeze names, if it names just that."""
    axes = _integers(node, 1, "axes") or []
    return axes[0] % 2 if len(axes) == 1 and axes[0] in (2, 3, -2, -1) else None


def _zero_padding(node: Node, rank: int) -> list[int] | None:
    """Return a Pad's widths for all axes, if they are constant and it fills them with zeros."""
    widths, fill = _integers(node, 1, "pads"), node.input(2)
    if node.attributes.get("mode", "constant") != "constant" or node.attributes.get("value"):
        return None
    if not widths or (fill and (fill.constant is None or fill.constant.any())):
        return None
    axes = _integers(node, 3, "axes") if node.input(3) else list(range(rank))
    if not axes or len(widths) != 2 * len(axes) or not -rank <= min(axes) <= max(axes) < rank:
        return None
    if len({axis % rank for axis in axes}) < len(axes):
        return None
    pairs = np.zeros((2, rank), np.int64)
    pairs[:, axes] = np.reshape(widths, (2, -1))
    return list(pairs.ravel().tolist())
