"""Reading the inputs that steer a node: axes, sizes and bounds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeAlias, TypeVar

from opsmith.onnx._ir.graph import Node
from opsmith.onnx._running.registry import Function

Ints: TypeAlias = tuple[int, ...]
Option = TypeVar("Option")

# The sizes of the caches of what is worked out from shapes: one that nodes share, and a node's own.
PLANS = 1024
PLANS_PER_NODE = 4


def specialised(node: Node, specialise: Callable[..., Function]) -> Function:
    """Return the function of a node whose inputs after the first are lists of integers.

    `specialise` takes those lists, and returns `function(x, *ignored)`. It runs once if they are
    constants, and otherwise whenever they are new.
    """
    steering = node.inputs[1:]
    if all(value is None or value.constant is not None for value in steering):
        return specialise(*[integers(value and value.constant) for value in steering])

    @lru_cache(PLANS_PER_NODE)
    def recalled(*keys: Any) -> Function:
        return specialise(*[None if key is None else list(key) for key in keys])

    return lambda x, *arrays: recalled(*map(hashable_integers, arrays))(x)


def hashable_integers(array: Any) -> Ints | None:
    if array is None:
        return None
    return tuple(array.tolist() if array.ndim == 1 else integers(array))


def integers(array: Any) -> Any:
    """Return the list that a vector or a scalar holds, or None for an input that was left out."""
    if array is None:
        return None
    if array.ndim > 1:
        raise ValueError(f"a list of integers was wanted, got an array of shape {array.shape}")
    return array.tolist() if array.ndim else [array.item()]


def checked_axis(axis: int, rank: int) -> int:
    """Return the axis, counted from the front."""
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is out of bounds for {rank} axes")
    return axis % rank


def checked_axes(axes: Sequence[int], rank: int) -> list[int]:
    checked = [checked_axis(axis, rank) for axis in axes]
    if len(set(checked)) < len(checked):
        raise ValueError(f"axes must name each axis once, got {list(axes)}")
    return checked


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """Return an index of one axis, which counts from the front. It never gives a NumPy scalar."""
    return (*[slice(None)] * axis, index, ...)


def chosen(name: str, value: str, options: dict[str, Option]) -> Option:
    if value not in options:
        raise NotImplementedError(f"{name} must be one of {', '.join(options)}, got {value!r}")
    return options[value]


def as_many_as_named(node: Node, function: Function) -> Function:
    """Adapt a function that always gives a tuple to a node that may have just one output."""
    return function if len(node.outputs) > 1 else lambda *inputs: function(*inputs)[0]
