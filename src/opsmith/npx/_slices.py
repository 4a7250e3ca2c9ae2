"""Cutting an array. The pieces are copies, as in MXNet; NumPy's own indexing gives views."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from opsmith._core.aliases import Arguments, Array, Operand, PerAxis
from opsmith._core.chunking import Layout, all_but, axis_of, own_graph, per_row
from opsmith._core.declaration import Forward, Gradient, Op, Wanted, operator
from opsmith._core.python_call import PythonCall

__all__ = ["slice", "slice_channel", "slice_like"]

Bounds: TypeAlias = int | Sequence[int | None] | None
Region: TypeAlias = tuple[builtins.slice | int, ...]

# The pieces of an empty or broadcast array would otherwise have no bound.
_MOST_OUTPUTS = 2**20


def _copy_of(
    call: PythonCall, array: Any, region: tuple[builtins.slice, ...], out: Array | None
) -> Array:
    cut = [len(range(size)[part]) for size, part in zip(array.shape, region, strict=False)]
    shape = (*cut, *array.shape[len(region) :])
    return call.fill(shape, array.dtype, out, lambda target: np.copyto(target, array[region]))


def _among_zeros(grad: Array, data: Array, region: Region) -> dict[str, Array]:
    gradient = np.zeros(data.shape, grad.dtype)
    gradient[region] = grad
    return {"data": gradient}


def region_of(
    call: PythonCall, array: Any, begin: Bounds, end: Bounds, step: Bounds
) -> tuple[builtins.slice, ...]:
    """Return what `slice` takes of an array, with no bound beyond its axis."""

    def bounds(value: Bounds, name: str) -> list[int | None]:
        entries, label = call.entries(value, name), f"each entry of {name}"
        return [None if entry is None else call.integer(entry, label) for entry in entries]

    starts, stops = bounds(begin, "begin"), bounds(end, "end")
    steps = bounds(() if step is None else step, "step") or [None] * len(starts)
    if not len(starts) == len(stops) == len(steps) <= array.ndim:
        call.refuse(
            f"begin, end and step must have equally many entries, and data of shape {array.shape} "
            f"an axis for each; got {len(starts)}, {len(stops)} and {len(steps)}"
        )
    if 0 in steps:
        call.refuse(f"step cannot hold 0, got {tuple(steps)}")
    return tuple(map(_within, array.shape, map(builtins.slice, starts, stops, steps)))


def _within(size: int, part: builtins.slice) -> builtins.slice:
    kept = range(size)[part]
    if len(kept) < 2:
        return builtins.slice(kept.start, kept.start + 1) if kept else builtins.slice(0, 0)
    return builtins.slice(kept.start, kept.stop if kept.stop >= 0 else None, kept.step)


def _slice_rule(op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
    result, data = op(**arguments), arguments["data"]
    bounds = (arguments[name] for name in ("begin", "end", "step"))
    region = region_of(PythonCall("slice"), data, *bounds)
    return result, lambda grad: _among_zeros(grad, data, region)


@operator(gradient=Gradient(_slice_rule, ("data",), copies_grad=True), chunks=own_graph)
def slice(
    data: Operand, begin: Bounds, end: Bounds, step: Bounds = None, *, out: Array | None = None
) -> Array:
    """Return a copy of `data[begin[0]:end[0]:step[0], begin[1]:end[1]:step[1], ...]`.

    Args:
        data: The input.
        begin, end, step: An entry for each of the first axes. None, negative numbers and bounds
            beyond an axis mean what they do in Python.
        out: An array to receive the result.

    >>> slice([[1, 2, 3], [4, 5, 6]], (1, None), (2, None), (1, -2))
    array([[6, 4]])
    """
    call = PythonCall("slice")
    array = call.array(data, "data")
    return _copy_of(call, array, region_of(call, array, begin, end, step), out)


def _slice_like_rule(op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
    result, data = op(**arguments), arguments["data"]
    region = tuple(map(builtins.slice, result.shape))
    return result, lambda grad: _among_zeros(grad, data, region)


@operator(
    gradient=Gradient(_slice_like_rule, ("data",), copies_grad=True),
    chunks=own_graph,
    detached=("shape_like",),
)
def slice_like(
    data: Operand, shape_like: Operand, axes: PerAxis | None = None, *, out: Array | None = None
) -> Array:
    """Return a copy of the first elements of `data`, as many along each axis as `shape_like` has.

    Args:
        data: The input.
        shape_like: Only its shape is read. Unless axes are given, it has the rank of `data`.
        axes: The axes to cut; by default, or if empty, all. A negative one counts back from the
            last axis of `data`, and stands for that same number in `shape_like`.
        out: An array to receive the result.

    >>> slice_like([[1, 2, 3], [4, 5, 6]], [[0, 0]], axes=1)
    array([[1, 2],
           [4, 5]])
    """
    call = PythonCall("slice_like")
    array, like = call.array(data, "data"), call.array(shape_like, "shape_like")
    chosen = call.axes(() if axes is None else axes, "axes", array)
    shapes = f"shape_like of shape {like.shape} and data of shape {array.shape}"
    if not chosen and like.ndim != array.ndim:
        call.refuse(f"without axes, {shapes} must have the same rank")
    sizes = list(array.shape)
    for axis in chosen or range(array.ndim):
        sizes[axis] = like.shape[call.axis(axis, "axis", like, "shape_like")]
        if sizes[axis] > array.shape[axis]:
            call.refuse(f"shape_like must not be the longer along axis {axis}, got {shapes}")
    return _copy_of(call, array, tuple(map(builtins.slice, sizes)), out)


def _piece(axis: int, width: int, squeezes: bool, at: int) -> Region:
    part = at if squeezes else builtins.slice(at * width, (at + 1) * width)
    return (*[builtins.slice(None)] * axis, part)


def _slice_channel_rule(op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
    result, data = op(**arguments), arguments["data"]
    axis = axis_of(data, arguments["axis"])
    width = data.shape[axis] // int(arguments["num_outputs"])

    def backward(grad: Array, result: int = 0) -> dict[str, Array]:
        return _among_zeros(grad, data, _piece(axis, width, arguments["squeeze_axis"], result))

    return result, backward


def _slice_channel_chunks(operands: Arguments, options: Arguments) -> Layout:
    data = operands["data"]
    axis = axis_of(data, options["axis"])
    piece = per_row(None, data, axis) if options["squeeze_axis"] else all_but(data, axis)
    return Layout({"data": all_but(data, axis)}, [piece] * int(options["num_outputs"]))


@operator(
    gradient=Gradient(_slice_channel_rule, ("data",), copies_grad=True, of_every_result=True),
    chunks=_slice_channel_chunks,
)
def slice_channel(
    data: Operand,
    num_outputs: int,
    axis: int = 1,
    squeeze_axis: bool = False,
    *,
    out: Array | None = None,
) -> Any:
    """Cut `data` into equal pieces. Return a tuple of copies, or the copy if there is only one.

    Args:
        data: The input.
        num_outputs: The number of pieces, which must divide the size of `axis`.
        axis: The axis to cut.
        squeeze_axis: Remove `axis` from the pieces, in which it must have size 1.
        out: An array to receive the first piece.

    >>> slice_channel([[1, 2], [3, 4]], 2, squeeze_axis=True)
    (array([1, 3]), array([2, 4]))
    """
    call = PythonCall("slice_channel")
    array = call.array(data, "data")
    count, axis = call.integer(num_outputs, "num_outputs", least=1), call.axis(axis, "axis", array)
    squeezes, size = call.flag(squeeze_axis, "squeeze_axis"), array.shape[axis]
    if count > _MOST_OUTPUTS:
        call.refuse(f"num_outputs must be at most {_MOST_OUTPUTS}, got {count}")
    if size % count or (squeezes and size != count):
        relation = "equal, with squeeze_axis," if squeezes else "divide"
        call.refuse(
            f"num_outputs must {relation} the size of axis {axis} of data, "
            f"got {count} and shape {array.shape}"
        )
    width = size // count
    shape = array.shape[:axis] + (() if squeezes else (width,)) + array.shape[axis + 1 :]

    def piece(at: int, out: Array | None = None) -> Array:
        region = _piece(axis, width, squeezes, at)
        return call.fill(shape, array.dtype, out, lambda target: np.copyto(target, array[region]))

    others = [piece(at) for at in range(1, count)]  # Before `out` can overwrite them.
    return (piece(0, out), *others) if others else piece(0, out)
