"""Pooling over regions of interest."""

from __future__ import annotations

from collections.abc import Callable

from opsmith._core.aliases import Arguments, Array, Operand, PerAxis
from opsmith._core.chunking import Layout
from opsmith._core.declaration import Forward, Gradient, Op, Wanted, operator
from opsmith.ffi import get_function

__all__ = ["roi_align", "roi_pooling"]

_roi_align: Callable[..., Array] = get_function("npx.roi_align")
_roi_pooling: Callable[..., Array] = get_function("npx.roi_pooling")


def _gradient(packed_name: str, *options: str) -> Gradient:
    packed: Callable[..., Array] = get_function(packed_name)

    def rule(op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
        passed = [
            arguments[name] for name in ("data", "rois", "pooled_size", "spatial_scale", *options)
        ]
        return op(**arguments), lambda grad: {"data": packed(grad, *passed, None)}

    return Gradient(rule, ("data",))


def _chunks(operands: Arguments, options: Arguments) -> Layout:
    inputs = {"data": [None, "channel", None, None], "rois": ["region", None]}
    return Layout(inputs, [["region", "channel", None, None]])


@operator(_roi_pooling, gradient=_gradient("npx.roi_pooling.gradient"), chunks=_chunks)
def roi_pooling(
    data: Operand,
    rois: Operand,
    pooled_size: PerAxis,
    spatial_scale: float = 1.0,
    *,
    out: Array | None = None,
) -> Array:
    """Cut each region into a grid of bins, and take the maximum of each, as Fast R-CNN does.

    Corners are rounded to pixels, and both belong to the region, which so has at least one. A bin
    that misses the data gives 0, and NaN propagates.

    Args:
        data: Of shape `(batch, channels, height, width)`.
        rois: Rows of `(batch index, x1, y1, x2, y2)`. A negative index marks padding, which gives
            zeros. One past the batch, or a corner that is not finite, raises.
        pooled_size: The grid's `(height, width)`, or one integer for both.
        spatial_scale: What turns the corners into pixels of `data`.
        out: An array to receive the result, of shape `(regions, channels, *pooled_size)`.

    >>> roi_pooling([[[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]]], [[0, 0, 0, 1, 1]], (1, 2))
    array([[[[4., 5.]]]])
    """
    return _roi_pooling(data, rois, pooled_size, spatial_scale, out)


@operator(
    _roi_align,
    gradient=_gradient("npx.roi_align.gradient", "sample_ratio", "aligned"),
    chunks=_chunks,
)
def roi_align(
    data: Operand,
    rois: Operand,
    pooled_size: PerAxis,
    spatial_scale: float = 1.0,
    sample_ratio: int = -1,
    aligned: bool = False,
    *,
    out: Array | None = None,
) -> Array:
    """Cut each region into bins, and average bilinear samples in each, as Mask R-CNN does.

    A sample more than a pixel outside the data counts as 0. The results are those of torchvision's
    `roi_align` and MXNet's `contrib.ROIAlign`.

    Args:
        data: Of shape `(batch, channels, height, width)`.
        rois: Rows of `(batch index, x1, y1, x2, y2)`. A negative index marks padding, which gives
            zeros. One past the batch, or a corner that is not finite, raises.
        pooled_size: The grid's `(height, width)`, or one integer for both.
        spatial_scale: What turns the corners into pixels of `data`.
        sample_ratio: The samples along each side of a bin, up to 1024. If it is not positive, the
            side's length in pixels, rounded up.
        aligned: Put pixel `i` at `i + 0.5`, as Detectron2 does. Otherwise it is at `i`, and a
            region is at least a pixel wide and high.
        out: An array to receive the result, of shape `(regions, channels, *pooled_size)`.

    >>> roi_align([[[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]]], [[0, 0, 0, 2, 1]], (1, 2))
    array([[[[3., 4.]]]])
    """
    return _roi_align(data, rois, pooled_size, spatial_scale, sample_ratio, aligned, out)
