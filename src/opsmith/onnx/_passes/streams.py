"""Joins runs of light convolutions, whose images would otherwise be too large for the cache.

The first layers of a mobile network have few weights and large images, so they wait for memory.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._ir.graph import Graph, Node, Value, extract, fuse
from opsmith.onnx._nodes.streams import MOST_LAYERS
from opsmith.onnx._passes.channel_affines import LARGEST_SHIFT, Affine, affine_of

# In values. The weights share the L2 cache with the bands, and a smaller image fits it whole.
_MOST_WEIGHTS, _SMALLEST_IMAGE = 48 << 10, 128 << 10
# Deeper sums than this are better left to Winograd's method, or to tiles that fetch their weights.
_DEEPEST = 256


class _Stage(NamedTuple):
    layer: Node
    before: tuple[Node, ...] = ()  # Those that scale and shift its operand.
    affine: Affine = Affine()


def stream_convolutions(graph: Graph) -> None:
    """It comes after the layouts are chosen."""
    for node in graph.each("opsmith.Conv"):
        if not _is_light(node):
            continue
        stages = [_Stage(node)]
        while len(stages) < MOST_LAYERS and (stage := _next_stage(stages[-1].layer)):
            if sum(each.layer.constant(1).size for each in [*stages, stage]) > _MOST_WEIGHTS:
                break
            stages.append(stage)
        if len(stages) > 1:
            _join(stages)


def _is_light(node: Node) -> bool:
    """Whether it is a layer that a stream can hold."""
    weight, attributes = node.constant(1), node.attributes
    if node.op != "opsmith.Conv" or not attributes.get("channels_last") or weight.ndim != 4:
        return False
    if weight.dtype != np.float32 or (node.input(2) and node.constant(2) is None):
        return False
    if (
        attributes.get("auto_pad", "NOTSET") != "NOTSET"
        or max(attributes.get("dilations") or [1]) > 1
    ):
        return False
    filters, height, width, channels = weight.shape
    if (
        tuple(attributes.get("kernel_shape") or (height, width)) != (height, width)
        or len(_options(node)) != 6
    ):
        return False
    if not _is_depthwise(node):
        depth = height * width * channels
        return bool(filters >= 8 and depth <= _DEEPEST and (depth == channels or channels < 16))
    is_usual = height == width in (3, 5) and _options(node)[:2] in ([1, 1], [2, 2])
    return bool(is_usual and channels == 1 and attributes["group"] == filters >= 16)


def _is_depthwise(layer: Node) -> bool:
    return bool(layer.attributes.get("group", 1) > 1)


def _options(layer: Node) -> list[int]:
    return [
        *(layer.attributes.get("strides") or [1, 1]),
        *(layer.attributes.get("pads") or [0] * 4),
    ]


def _next_stage(layer: Node) -> _Stage | None:
    value, before, affine = layer.output, [], Affine()
    if layer.input(3) or _is_small(value):
        return None
    filters = layer.constant(1).shape[0]
    while (reader := value.only_reader) and (found := affine_of(reader, 4, filters)):
        before.append(reader)
        value, affine = reader.output, affine.then(found[1])
    if not reader or reader.input(0) is not value or not _is_light(reader):
        return None
    if before and not (_is_depthwise(reader) and reader.attributes["group"] == filters):
        return None
    # The shift is taken in by padding the image with the value that the scale and it make 0.
    scale, shift = np.abs(affine.scale), np.abs(affine.shift)
    if np.any(shift > LARGEST_SHIFT) or np.any(scale < 1e-12):
        return None
    return _Stage(reader, tuple(before), affine)


def _is_small(image: Value) -> bool:
    sizes = [size for size in (image.shape or ())[1:] if isinstance(size, int)]
    return len(sizes) == 3 and math.prod(sizes) < _SMALLEST_IMAGE


def _join(stages: list[_Stage]) -> None:
    layers = [stage.layer for stage in stages]
    parts = [node for stage in stages for node in (*stage.before, stage.layer)]
    whole = Node(
        "opsmith.ConvStream",
        [layers[0].input(0), layers[-1].input(3)],
        arrays=tuple(array for stage in stages for array in _arrays(stage)),
        options=np.array([_options(layer) for layer in layers], np.int64),
        activations=",".join(layer.attributes.get("activation") or "" for layer in layers),
    )
    whole.unfused = extract(parts, whole.inputs, layers[-1].outputs)
    fuse(parts, whole)


def _arrays(stage: _Stage) -> list[Array]:
    """Return its weight, its bias and its padding."""
    layer, (scale, shift) = stage.layer, stage.affine
    weight = np.asarray(layer.constant(1))
    bias = layer.constant(2) if layer.input(2) else np.zeros(len(weight))
    padding = np.zeros(weight.shape[3] * layer.attributes.get("group", 1))
    if stage.before:
        bias = bias + shift * weight.sum((1, 2, 3), np.float64)
        weight, padding = weight * np.reshape(scale, (-1, 1, 1, 1)), padding - shift / scale
    return [np.array(each, np.float32) for each in (weight, bias, padding)]
