"""Resizing by interpolation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from opsmith._core.aliases import Arguments, Array, Operand, PerAxis
from opsmith._core.chunking import Layout, axis_of, only
from opsmith._core.declaration import Forward, Gradient, Op, Wanted, operator
from opsmith.ffi import get_function
from opsmith.npx._convolution import channel_axis

__all__ = ["resize"]

_resize: Callable[..., Array] = get_function("npx.resize")
_gradient: Callable[..., Array] = get_function("npx.resize.gradient")
_OPTIONS = ("mode", "align_corners", "antialias", "layout")
_PLAIN_SCALES = frozenset((type(None), int, float))


def _split(scale: Any) -> tuple[Any, Sequence[Any]]:
    """Return the scale of all axes, or else those of each, as the packed functions take them."""
    is_array = isinstance(scale, np.ndarray) and scale.ndim > 0
    if not (is_array or isinstance(scale, list | tuple | range)):
        return scale, ()
    entries = list(scale[:4])
    if not 1 <= len(entries) <= 3:
        count = "more than 3" if entries else "none"
        raise ValueError(f"resize: scale must have an entry per spatial axis of data, got {count}")
    if not all(type(entry) in (int, float) or isinstance(entry, Real) for entry in entries):
        raise TypeError(f"resize: scale cannot be {scale!r}: the entries must be numbers")
    return None, entries


def _resize_rule(op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
    result = op(**arguments)
    scale, each = _split(arguments["scale"])
    given = arguments["data"], arguments["size"], scale, *(arguments[name] for name in _OPTIONS)
    return result, lambda grad: {"data": _gradient(grad, *given, None, *each)}


def _chunks(operands: Arguments, options: Arguments) -> Layout:
    data = operands["data"]
    axes = only(data, 0, axis_of(data, channel_axis(options["layout"])))
    return Layout({"data": axes}, [axes])


@operator(_resize, gradient=Gradient(_resize_rule, ("data",)), chunks=_chunks, forwards=False)
def resize(
    data: Operand,
    size: PerAxis | None = None,
    *,
    scale: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool = False,
    antialias: bool = False,
    layout: str | None = None,
    out: Array | None = None,
) -> Array:
    """Resize 1-, 2- or 3-D data, channel by channel, as PyTorch's `interpolate` does.

    Args:
        data: Of shape `(N, C, *spatial)`, or `(N, *spatial, C)` in a channels-last layout.
        size: The result's spatial sizes: an integer, or one per spatial axis.
        scale: In place of `size`: a number, or one per spatial axis. Sizes are rounded down, and
            outputs lie `1 / scale` apart even so.
        mode: `nearest` copies input `floor(i / scale)`, and keeps any dtype. `linear` and `cubic`
            interpolate along each axis, and give float64 for integers.
        align_corners: Align the centres of the first and last elements, not their outer edges.
            Not for `nearest`.
        antialias: Widen the filter where an axis shrinks, as Pillow does. Not for `nearest`.
        layout: `NCW`, `NCHW` or `NCDHW` (the default), or `NWC`, `NHWC` or `NDHWC`.
        out: An array to receive the result.

    >>> resize([[[0.0, 4.0]]], scale=2, mode="linear")
    array([[[0., 1., 3., 4.]]])
    >>> resize([[[1, 2, 3]]], 5)
    array([[[1, 1, 2, 2, 3]]])
    """
    if type(scale) in _PLAIN_SCALES:
        return _resize(data, size, scale, mode, align_corners, antialias, layout, out)
    scale, each = _split(scale)
    return _resize(data, size, scale, mode, align_corners, antialias, layout, out, *each)
