"""Resize and Upsample. A result has its operand's memory order."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from opsmith._core.aliases import Array
from opsmith.ffi import get_function
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes import resize_tables as tables
from opsmith.onnx._nodes.arguments import along, checked_axes, chosen
from opsmith.onnx._nodes.memory import NATIVE_DTYPES, memory_order, widened
from opsmith.onnx._nodes.resize_tables import Axis
from opsmith.onnx._running.registry import Function, builds

_SHAPES_REMEMBERED = 8  # By each node.
_POLICIES = {"stretch": None, "not_larger": min, "not_smaller": max}

_by_tables: Callable[..., Array] = get_function("npx.resize.by_tables")


class _Plan(NamedTuple):
    """The tables for an array whose axes are as they lie in memory."""

    axes: tuple[int, ...]
    indices: tuple[Array, ...]
    weights: tuple[Array, ...] | None
    outside: list[tuple[Any, ...]]  # Indices of the outputs that lie beyond the data.


@builds("Resize", since=11)
def resize(
    node: Node,
    *,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "half_pixel",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    keep_aspect_ratio_policy: str = "stretch",
    mode: str = "nearest",
    nearest_mode: str = "round_prefer_floor",
) -> Function:
    transform = coordinate_transformation_mode
    chosen("coordinate_transformation_mode", transform, tables.TRANSFORMS)
    chosen("nearest_mode", nearest_mode, tables.ROUNDINGS)
    cubic_a = chosen("mode", mode, {"nearest": None, "linear": None, "cubic": cubic_coeff_a})
    policy = chosen("keep_aspect_ratio_policy", keep_aspect_ratio_policy, _POLICIES)
    crops = transform == "tf_crop_and_resize"

    @lru_cache(_SHAPES_REMEMBERED)
    def plan_for(shape: tuple[int, ...], order: tuple[int, ...], *steering: Any) -> _Plan:
        changed = _changed_axes(shape, axes, policy, crops, *steering)
        places = tuple(place for place, axis in enumerate(order) if axis in changed)
        indices, weights, outside = [], [], []
        for place in places:
            axis = changed[order[place]]
            at = tables.positions(axis, transform)
            if crops:
                outside.append(along(place, (at < 0) | (at > axis.inputs - 1)))
            if mode == "nearest":
                indices.append(tables.nearest(at, axis, nearest_mode))
            else:
                taps = tables.weighted(at, axis, cubic_a, bool(antialias), bool(exclude_outside))
                indices.append(taps[0])
                weights.append(taps[1])
        return _Plan(places, tuple(indices), tuple(weights) or None, outside)

    def run(x: Array, roi: Any = None, scales: Any = None, sizes: Any = None) -> Any:
        order, inverse = memory_order(x.shape, x.strides)
        steering = _numbers(roi) if crops else (), _numbers(scales), _numbers(sizes)
        plan = plan_for(x.shape, order, *steering)
        if not plan.axes:
            return x
        y = _resampled(x.transpose(order), plan)
        for outputs in plan.outside:
            y[outputs] = extrapolation_value
        return y.transpose(inverse)

    return run


@builds("Resize", since=10)
@builds("Upsample", since=7)
def upsample(node: Node, *, mode: str = "nearest", scales: Sequence[float] = ()) -> Function:
    function = resize(
        node, mode=mode, coordinate_transformation_mode="asymmetric", nearest_mode="simple"
    )
    stated = np.array(scales, np.float32)
    return lambda x, scales=stated: function(x, None, scales)


def _numbers(array: Array | None) -> tuple[Any, ...]:
    return () if array is None else tuple(array.ravel().tolist())


def _changed_axes(
    shape: tuple[int, ...],
    axes: Sequence[int] | None,
    policy: Callable[[Sequence[float]], float] | None,
    crops: bool,
    roi: Sequence[float],
    scales: Sequence[float],
    sizes: Sequence[int],
) -> dict[int, Axis]:
    named = checked_axes(axes or range(len(shape)), len(shape))
    inputs, count = [shape[axis] for axis in named], len(named)
    scales, sizes = _scales_and_sizes(inputs, policy, scales, sizes)
    if crops and (len(roi) != 2 * count or not all(map(math.isfinite, roi))):
        raise ValueError(f"roi must be {2 * count} finite numbers, got {list(roi)}")
    if not crops and list(sizes) == inputs:
        return {}
    ends = (roi[:count], roi[count:]) if crops else ()
    found = map(Axis, inputs, sizes, scales, *ends)
    pairs = zip(named, found, strict=True)
    return {axis: each for axis, each in pairs if each != Axis(each.inputs, each.inputs, 1)}


def _scales_and_sizes(
    inputs: list[int],
    policy: Callable[[Sequence[float]], float] | None,
    scales: Sequence[float],
    sizes: Sequence[int],
) -> tuple[Sequence[float], Sequence[int]]:
    if (scales and sizes) or len(scales or sizes) != len(inputs):
        raise ValueError(
            f"either scales or sizes must have {len(inputs)} numbers, "
            f"got {list(scales)} and {list(sizes)}"
        )
    if scales:
        if not all(0 < scale < math.inf for scale in scales):
            raise ValueError(f"scales must be positive and finite, got {list(scales)}")
        return scales, list(map(int, map(_scaled, inputs, scales)))
    if any(new < 0 or (new and not old) for old, new in zip(inputs, sizes, strict=True)):
        raise ValueError(f"axes of sizes {inputs} cannot be resized to {list(sizes)}")
    scales = [new / old if new else 1.0 for old, new in zip(inputs, sizes, strict=True)]
    if policy is None:
        return scales, sizes
    scale = policy(scales)
    return [scale] * len(inputs), [int(_scaled(size, scale) + 0.5) for size in inputs]


def _scaled(size: int, scale: float) -> float:
    """Rounding to float32 lets 0.7 of 10 be 7, but would change the size of a very long axis."""
    exact = size * scale
    return float(np.float32(exact)) if exact < 2**24 else exact


def _resampled(x: Array, plan: _Plan) -> Any:
    if plan.weights is None and x.dtype not in NATIVE_DTYPES:
        for axis, indices in zip(plan.axes, plan.indices, strict=True):
            x = x.take(indices, axis)
        return x
    data = x if x.dtype in NATIVE_DTYPES else widened(x)
    y = _by_tables(data, plan.axes, plan.indices, plan.weights, None)
    if plan.weights and x.dtype.kind in "iu":
        limits = np.iinfo(x.dtype)
        y = np.clip(np.rint(y), limits.min, limits.max)
    return y.astype(x.dtype, copy=False)
