"""What convolution and pooling share: their attributes, and the two layouts of an image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from opsmith._core.aliases import Array
from opsmith.onnx._nodes.arguments import chosen

_AUTO_PADS = {
    "NOTSET": None,
    "": None,
    "VALID": None,
    "SAME_UPPER": "same",
    "SAME_LOWER": "same_lower",
}


class ChannelsLast(NamedTuple):
    layout: str  # As the packed functions name it.
    inward: tuple[int, ...]  # The transposition from ONNX's axes.
    outward: tuple[int, ...]


CHANNELS_LAST = {
    3: ChannelsLast("NWC", (0, 2, 1), (0, 2, 1)),
    4: ChannelsLast("NHWC", (0, 2, 3, 1), (0, 3, 1, 2)),
    5: ChannelsLast("NDHWC", (0, 2, 3, 4, 1), (0, 4, 1, 2, 3)),
}


def has_channels_last(x: Array) -> bool:
    """Whether the channels are innermost in memory, in an image that is not also in C order."""
    return not x.flags.c_contiguous and x.ndim in CHANNELS_LAST and x.strides[1] == x.itemsize


def per_axis(sizes: Sequence[int] | None) -> tuple[int, ...] | None:
    if sizes and len(sizes) > 3:
        raise NotImplementedError(f"opsmith has at most 3 spatial axes, not {len(sizes)}")
    return tuple(sizes) if sizes else None


def padding(auto_pad: str, pads: Sequence[int] | None) -> Any:
    """Return the `pad` of a packed function."""
    automatic = chosen("auto_pad", auto_pad, _AUTO_PADS)
    if automatic or not pads or auto_pad == "VALID":
        return automatic
    if len(pads) % 2:
        raise ValueError(f"pads must have two numbers for each axis, got {list(pads)}")
    rank = len(pads) // 2
    return tuple(zip(pads[:rank], pads[rank:], strict=True))
