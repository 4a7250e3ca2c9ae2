"""As ONNX nodes: boxes and regions."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from ...wire import Array
from .nodes import Node


def _box_nms(data: Array, overlap_thresh: float) -> Node:
    """It gets boxes and scores apart, and is not timed for making rows of its indices."""
    rows = data.reshape(-1, *data.shape[-2:])
    limits = [np.array([rows.shape[1]]), np.array([overlap_thresh], "f4"), np.zeros(1, "f4")]
    node = Node(
        "NonMaxSuppression", rows[..., 2:].copy(), rows[:, None, :, 1].copy(), constants=limits
    )

    def to_rows(results: Sequence[Array]) -> Array:
        images, _, numbers = results[0].T
        places = np.arange(len(images)) - np.searchsorted(images, images)
        answer = np.full_like(rows, -1)
        answer[images, places] = rows[images, numbers]
        return answer.reshape(data.shape)

    node.to_answer = to_rows
    return node


def _roi_align(
    data: Array,
    rois: Array,
    pooled_size: Sequence[int],
    spatial_scale: float,
    sample_ratio: int,
    aligned: bool = False,
) -> Node:
    return Node(
        "RoiAlign",
        *(data, rois[:, 1:].copy(), rois[:, 0].astype(np.int64)),
        coordinate_transformation_mode="half_pixel" if aligned else "output_half_pixel",
        output_height=pooled_size[0],
        output_width=pooled_size[1],
        sampling_ratio=max(sample_ratio, 0),
        spatial_scale=float(spatial_scale),
    )


def _roi_pooling(
    data: Array, rois: Array, pooled_size: Sequence[int], spatial_scale: float
) -> Node:
    return Node(
        "MaxRoiPool", data, rois, pooled_shape=pooled_size, spatial_scale=float(spatial_scale)
    )


NPX: dict[str, Callable[..., Node]] = {
    "box_nms": _box_nms,
    "roi_align": _roi_align,
    "roi_pooling": _roi_pooling,
}
