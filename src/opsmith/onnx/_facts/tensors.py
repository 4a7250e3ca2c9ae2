"""The shapes of the results of elementwise nodes, reductions, and nodes that move elements."""

from __future__ import annotations

from math import prod
from typing import Any

from opsmith.onnx._facts import families
from opsmith.onnx._facts.rules import (
    Shape,
    axes_of,
    axis_of,
    broadcast,
    entries,
    shape_of,
    shape_rule,
    with_size,
)
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._ir.sizes import (
    UnknownError,
    call,
    floor_quotient,
    is_at_least,
    is_zero_with,
    not_negative,
    unless_zero,
)
from opsmith.onnx._nodes.shapes import python_slice

_BEYOND_ANY_SIZE = 2**62

shape_rule(*families.LIKE_INPUT, *families.RMS_NORMS, "Cast", "CastLike", "IsInf", "IsNaN")(
    shape_of
)
shape_rule("Bernoulli", "EyeLike", "RandomNormalLike", "RandomUniformLike")(shape_of)
shape_rule(*families.QUANTISERS, *families.DEQUANTISERS)(shape_of)
shape_rule("DynamicQuantizeLinear")(lambda node: [shape_of(node), (), ()])
shape_rule(*families.QUANTISED_ARITHMETIC)(
    lambda node: broadcast(shape_of(node), shape_of(node, 3))
)
shape_rule("GatherElements")(lambda node: shape_of(node, 1))
shape_rule("Size")(lambda node: ())
shape_rule("NonZero")(lambda node: (len(shape_of(node)) or None, None))
shape_rule("NonMaxSuppression")(lambda node: (None, 3))
shape_rule("ConstantOfShape")(lambda node: tuple(entries(node, 0)))


@shape_rule(*families.ARITHMETIC, *families.COMPARISONS, "Pow", "Where")
def elementwise(node: Node) -> Shape:
    return broadcast(*[shape_of(node, position) for position in range(len(node.inputs))])


def measured(node: Node) -> Shape:
    """Return the sizes that a Shape node gives."""
    return shape_of(node)[node.attributes.get("start") : node.attributes.get("end")]


@shape_rule("Shape")
def count_of_axes(node: Node) -> Shape:
    value = node.inputs[0]
    return (None if not value or value.shape is None else len(measured(node)),)


@shape_rule("Reshape")
def reshape(node: Node) -> Shape:
    target, value = entries(node, 1), node.inputs[0]
    shape: Shape | None = value.shape if value else None
    sizes = [size if is_at_least(size, 0) else None for size in target]
    if not node.attributes.get("allowzero"):
        sizes = [_after_copying(sizes, axis, shape) for axis in range(len(sizes))]
    if shape is not None and sizes.count(None) == 1:
        before, after = list(shape), [size for size in sizes if size is not None]
        if -1 in target or all(is_at_least(size, 1) for size in after):
            for size in [size for size in after if not isinstance(size, int)]:
                if size in before:
                    before.remove(size)
                    after.remove(size)
            sizes[sizes.index(None)] = floor_quotient(prod(before), prod(after))
    return tuple(sizes)


def _after_copying(sizes: list[Any], axis: int, shape: Shape | None) -> Any:
    """A 0 in Reshape's target stands for the input's size, and any unknown size may be 0."""
    size = sizes[axis]
    if size is None or is_at_least(size, 1):
        return size
    if shape is None:
        return None
    if axis >= len(shape):
        return size
    others = sizes[:axis] + sizes[axis + 1 :]
    # If a 0 means that the data is empty, and no other axis can be, then it is copied from a 0.
    is_only_zero = size != 0 and all(is_at_least(each, 1) for each in others)
    if is_only_zero and is_zero_with(prod(shape), size):
        return size
    return unless_zero(size, shape[axis])


@shape_rule("Flatten")
def flatten(node: Node) -> Shape:
    shape, axis = shape_of(node), node.attributes.get("axis", 1)
    if abs(axis) > len(shape):
        raise UnknownError
    return prod(shape[:axis]), prod(shape[axis:])


@shape_rule("Squeeze")
def squeeze(node: Node) -> Shape:
    shape, named = shape_of(node), entries(node, 1, "axes")
    if named:
        axes = axes_of(named, len(shape))
        if any(isinstance(shape[axis], int) and shape[axis] != 1 for axis in axes):
            raise UnknownError
        return tuple(size for axis, size in enumerate(shape) if axis not in axes)
    if named is None and all(size in (0, 1) or is_at_least(size, 2) for size in shape):
        return tuple(size for size in shape if size != 1)
    raise UnknownError


@shape_rule("Unsqueeze")
def unsqueeze(node: Node) -> Shape:
    sizes, named = list(shape_of(node)), entries(node, 1, "axes")
    for axis in sorted(axes_of(named, len(sizes) + len(named))):
        sizes.insert(axis, 1)
    return tuple(sizes)


def permutation(node: Node) -> list[int]:
    """Return a Transpose node's order of axes."""
    order = node.attributes.get("perm")
    if order is None:
        return list(reversed(range(len(shape_of(node)))))
    return axes_of(order, len(order))


@shape_rule("Transpose")
def transpose(node: Node) -> Shape:
    shape, order = shape_of(node), permutation(node)
    if len(order) != len(shape):
        raise UnknownError
    return tuple(shape[axis] for axis in order)


@shape_rule("Expand")
def expand(node: Node) -> Shape:
    target = [size if is_at_least(size, 0) else None for size in entries(node, 1)]
    return broadcast(shape_of(node), tuple(target))


@shape_rule("Tile")
def tile(node: Node) -> Shape:
    pairs = zip(shape_of(node), entries(node, 1), strict=True)
    return tuple(None if count is None else size * count for size, count in pairs)


@shape_rule("Slice")
def slice_(node: Node) -> Shape:
    sizes, starts, ends = list(shape_of(node)), entries(node, 1, "starts"), entries(node, 2, "ends")
    axes = axes_of(entries(node, 3, "axes") or range(len(starts)), len(sizes))
    steps = entries(node, 4) or [1] * len(starts)
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        if None in bounds:
            sizes[axis] = None
        elif not _takes_all(sizes[axis], *bounds):
            sizes[axis] = call(_slice_length, sizes[axis], *bounds)
    return tuple(sizes)


def _takes_all(size: Any, start: Any, end: Any, step: Any) -> bool:
    if (start, step) == (0, 1):
        return end in (size, 2**31 - 1) or is_at_least(end, _BEYOND_ANY_SIZE)
    return (start, step) == (-1, -1) and isinstance(end, int) and end <= -_BEYOND_ANY_SIZE


def _slice_length(size: int, start: int, end: int, step: int) -> int:
    return len(range(size)[python_slice(size, start, end, step)])


@shape_rule("Split")
def split(node: Node) -> list[Shape]:
    shape, count = shape_of(node), len(node.outputs)
    axis, sizes = axis_of(node, len(shape)), entries(node, 1, "split")
    if not sizes:
        most = floor_quotient(shape[axis] + (count - 1), count)
        is_even = "num_outputs" not in node.attributes
        sizes = [most] * (count - 1) + [most if is_even else shape[axis] - most * (count - 1)]
    return [with_size(shape, axis, size) for size in sizes]


@shape_rule("Concat")
def concat(node: Node) -> Shape:
    shapes = [shape_of(node, position) for position in range(len(node.inputs))]
    columns = list(zip(*shapes, strict=True))
    axis = axis_of(node, len(columns))
    agreed = [min(column, key=lambda size: not isinstance(size, int)) for column in columns]
    return with_size(tuple(agreed), axis, sum(columns[axis]))


@shape_rule("Pad")
def pad(node: Node) -> Shape:
    sizes, pads, named = list(shape_of(node)), entries(node, 1, "pads"), entries(node, 3)
    axes = range(len(sizes)) if named is None else axes_of(named, len(sizes))
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        sizes[axis] = None if None in (before, after) else sizes[axis] + before + after
    return tuple(sizes)


@shape_rule("Gather")
def gather(node: Node) -> Shape:
    shape = shape_of(node)
    axis = axis_of(node, len(shape))
    return (*shape[:axis], *shape_of(node, 1), *shape[axis + 1 :])


@shape_rule("com.microsoft.GatherBlockQuantized")
def gather_blocks(node: Node) -> Shape:
    """Only of a table's rows. Bytes hold several levels each."""
    (_, width), table = shape_of(node), node.inputs[0]
    if node.attributes.get("gather_axis") or not table or table.dtype is None:
        raise UnknownError
    per_element = 8 // node.attributes.get("bits", 4) if table.dtype == "uint8" else 1
    return (*shape_of(node, 1), width * per_element)


@shape_rule("GatherND")
def gather_nd(node: Node) -> Shape:
    *outer, depth = shape_of(node, 1)
    if not isinstance(depth, int):
        raise UnknownError
    return (*outer, *shape_of(node)[node.attributes.get("batch_dims", 0) + depth :])


@shape_rule("Range")
def range_(node: Node) -> Shape:
    try:
        [start], [limit], [delta] = (entries(node, position) for position in range(3))
        if delta == 1:
            return (not_negative(limit - start),)
        return (call(_range_length, start, limit, delta),)
    except (UnknownError, TypeError):
        return (None,)


def _range_length(start: int, limit: int, delta: int) -> int:
    return max(-((start - limit) // delta), 0)


@shape_rule(*families.REDUCTIONS, "ArgMax", "ArgMin")
def reduction(node: Node) -> Shape:
    shape = shape_of(node)
    if node.op.startswith("Arg"):
        axes = [axis_of(node, len(shape))]
    elif named := entries(node, 1, "axes"):
        axes = axes_of(named, len(shape))
    else:
        axes = [] if node.attributes.get("noop_with_empty_axes") else list(range(len(shape)))
    if node.attributes.get("keepdims", 1):
        return tuple(1 if axis in axes else size for axis, size in enumerate(shape))
    return tuple(size for axis, size in enumerate(shape) if axis not in axes)


@shape_rule("TopK")
def top_k(node: Node) -> list[Shape]:
    shape = shape_of(node)
    [count] = entries(node, 1) or [node.attributes["k"]]
    return [with_size(shape, axis_of(node, len(shape), -1), count)] * 2
