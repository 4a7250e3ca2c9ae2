"""Chooses each convolution's layout, and prepares its weight for that.

A layer copies an operand that comes in the other layout, and the nodes between layers keep the one
that they are given. So a stretch of channels-last layers has a copy at each end, and none within.
"""

from __future__ import annotations

import numpy as np

from opsmith._core.weights import prepare
from opsmith.onnx._ir.graph import Graph, Node, Value, constant
from opsmith.onnx._nodes.windows import CHANNELS_LAST

_LAYERS = ("opsmith.Conv", "opsmith.ConvTranspose")
# With fewer channels and filters than this, only a plane's pixels can fill a vector.
_FEWEST_CHANNELS = 8
# Few filters of this length, as in an inverse Fourier transform, are quicker along planes too.
_LONG_KERNEL = 64


def choose_layouts(graph: Graph) -> None:
    """One weight at a time, so that each array is freed before the next is copied."""
    for node in graph.each(*_LAYERS):
        stored = node.input(1)
        if stored and isinstance(stored.constant, np.ndarray):
            _prepare(stored, _suits_channels_last(node))


def _suits_channels_last(node: Node) -> bool:
    whole, in_group, *kernel = node.constant(1).shape
    counts = whole, in_group * node.attributes.get("group", 1)
    filters, channels = counts if node.op == "opsmith.Conv" else counts[::-1]
    if max(kernel) >= _LONG_KERNEL:
        return bool(filters >= 2 * _FEWEST_CHANNELS)
    return bool(max(filters, channels) >= _FEWEST_CHANNELS)


def _prepare(stored: Value, channels_last: bool) -> None:
    """Layers that share a weight share its prepared form."""
    array = stored.constant
    if channels_last:
        array = array.transpose(CHANNELS_LAST[array.ndim].inward)
    weight = constant(prepare(array), stored.name)
    for node in list(stored.readers):
        if node.op in _LAYERS and node.input(1) is stored:
            node.attributes["channels_last"] = channels_last
            node.set_input(1, weight)
