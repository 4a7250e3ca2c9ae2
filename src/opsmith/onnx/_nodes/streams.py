"""Several convolutions at once, a band of rows at a time. `_passes/streams.py` finds them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from opsmith._core.aliases import Array
from opsmith.ffi import get_function
from opsmith.onnx._nodes.windows import CHANNELS_LAST
from opsmith.onnx._running.registry import computes

MOST_LAYERS = 16

_stream: Callable[..., Array] = get_function("runtime.convolution_stream")
_, _INWARD, _OUTWARD = CHANNELS_LAST[4]


@computes("opsmith.ConvStream")
def stream(
    x: Array,
    residual: Array | None = None,
    *,
    arrays: tuple[Array, ...],
    options: Array,
    activations: str,
) -> Any:
    """The attributes are the packed function's arguments."""
    try:
        added = None if residual is None else residual.transpose(_INWARD)
        y = _stream(x.transpose(_INWARD), arrays, options, activations, added, None)
    except ValueError:
        return NotImplemented  # The layers then run one by one, and report any fault.
    return y.transpose(_OUTWARD)
