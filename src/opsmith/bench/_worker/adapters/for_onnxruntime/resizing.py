"""As ONNX nodes: resizing."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...wire import Array
from .nodes import Node


def _resize(
    data: Array,
    scale: float,
    mode: str,
    align_corners: bool = False,
    antialias: bool = False,
    layout: str | None = None,
) -> Node:
    if mode == "cubic" and data.ndim != 4:
        raise NotImplementedError("has cubic only in two dimensions")
    spatial = [scale] * (data.ndim - 2)
    scales = np.array([1, *spatial, 1] if layout else [1, 1, *spatial], np.float32)
    positions = "align_corners" if align_corners else "half_pixel"
    return Node(
        "Resize",
        data,
        constants=[np.empty(0, np.float32), scales],  # The first is a region, for cropping.
        mode=mode,
        coordinate_transformation_mode="asymmetric" if mode == "nearest" else positions,
        nearest_mode="floor",
        antialias=int(antialias),
        exclude_outside=int(antialias),
        cubic_coeff_a=-0.5 if antialias else -0.75,
    )


NPX: dict[str, Callable[..., Node]] = {"npx.resize": _resize}
