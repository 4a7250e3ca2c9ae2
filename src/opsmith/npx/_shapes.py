"""Operators that only change a shape or a dtype, or that read only a shape."""

from __future__ import annotations

import math
import sys
from typing import Any

import numpy as np

from opsmith._core.aliases import Arguments, Array, DTypeLike, Operand, PerAxis, Shape
from opsmith._core.chunking import Layout, elementwise, only, own_graph
from opsmith._core.declaration import Forward, Gradient, NoGradient, Op, Wanted, operator
from opsmith._core.dtypes import as_floats, kind_of, working_dtype
from opsmith._core.python_call import PythonCall
from opsmith.npx._reshape_codes import decode_shape

__all__ = [
    "arange_like",
    "batch_flatten",
    "broadcast_like",
    "cast",
    "reshape",
    "reshape_like",
    "shape_array",
    "stop_gradient",
]

_OF_SHAPE_ALONE = NoGradient("it reads only a shape")


def _reshaping(name: str) -> Gradient:
    def rule(op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
        shape = arguments[name].shape
        return op(**arguments), lambda grad: {name: grad.copy().reshape(shape)}

    return Gradient(rule, (name,), copies_grad=True)


@operator(gradient=_reshaping("a"), chunks=own_graph)
def reshape(
    a: Operand,
    newshape: PerAxis,
    reverse: bool = False,
    order: str = "C",
    *,
    out: Array | None = None,
) -> Array:
    """Return the same elements in another shape: read-only, and a view where strides allow.

    Args:
        a: The input.
        newshape: Sizes and codes, which use up the axes of `a` in turn. A size uses one axis, and
            so does -1, which is inferred. -2 copies an axis, -3 drops one of size 1, -4 copies
            all the rest, -5 merges two, and -6 splits one into the two sizes that follow, of
            which one may be -1. 0 is a size.
        reverse: Read `newshape` and the axes from right to left.
        order: Only `C`.
        out: An array to receive a copy.

    >>> reshape([[[1, 2]], [[3, 4]]], (-5, -2))
    array([[1, 2],
           [3, 4]])
    """
    call = PythonCall("reshape")
    array = call.array(a, "a")
    call.choice(order, "order", ("C",))
    codes, backwards = call.integers(newshape, "newshape"), call.flag(reverse, "reverse")
    try:
        shape = decode_shape(codes, array.shape, backwards)
    except ValueError as reason:
        message = f"reshape: newshape {codes} does not fit a of shape {array.shape}: {reason}"
        raise ValueError(message) from None
    return call.view(array, shape, out)


@operator(gradient=_reshaping("lhs"), chunks=own_graph, detached=("rhs",))
def reshape_like(
    lhs: Operand,
    rhs: Operand,
    lhs_begin: int | None = None,
    lhs_end: int | None = None,
    rhs_begin: int | None = None,
    rhs_end: int | None = None,
    *,
    out: Array | None = None,
) -> Array:
    """Give `lhs` the shape of `rhs`. The result is read-only, and a view where strides allow.

    Args:
        lhs: The input.
        rhs: Only its shape is read.
        lhs_begin, lhs_end: The axes to replace, as a slice of the shape. By default, all.
        rhs_begin, rhs_end: The axes of `rhs` that replace them.
        out: An array to receive a copy.

    >>> reshape_like([1, 2, 3, 4], [[0, 0], [0, 0]])
    array([[1, 2],
           [3, 4]])
    """
    call = PythonCall("reshape_like")
    array, like = call.array(lhs, "lhs"), call.array(rhs, "rhs")
    old = _span(call, array, "lhs", lhs_begin, lhs_end)
    new = like.shape[_span(call, like, "rhs", rhs_begin, rhs_end)]
    if math.prod(array.shape[old]) != math.prod(new):
        call.refuse(f"the sizes {array.shape[old]} of lhs cannot become the sizes {new} of rhs")
    return call.view(array, array.shape[: old.start] + new + array.shape[old.stop :], out)


def _span(call: PythonCall, array: Any, name: str, begin: object, end: object) -> slice:
    first = 0 if begin is None else call.integer(begin, f"{name}_begin")
    last = array.ndim if end is None else call.integer(end, f"{name}_end")
    start, stop = (at + array.ndim if at < 0 else at for at in (first, last))
    if not 0 <= start <= stop <= array.ndim:
        call.refuse(
            f"{name}_begin {first} and {name}_end {last} must span axes of {name}, "
            f"which has shape {array.shape}"
        )
    return slice(start, stop)


def _batch_flatten_chunks(operands: Arguments, options: Arguments) -> Layout:
    return Layout({"data": only(operands["data"], 0)}, [(0, None)])


@operator(gradient=_reshaping("data"), chunks=_batch_flatten_chunks)
def batch_flatten(data: Operand, *, out: Array | None = None) -> Array:
    """Merge all axes but the first. The result is read-only, and a view where strides allow.

    >>> batch_flatten([[[1, 2], [3, 4]]])
    array([[1, 2, 3, 4]])
    """
    call = PythonCall("batch_flatten")
    array = call.array(data, "data")
    if not array.ndim:
        call.refuse("data must have a batch axis, got shape ()")
    return call.view(array, (array.shape[0], math.prod(array.shape[1:])), out)


@operator(gradient=NoGradient("it is there to stop one"), chunks=elementwise, detached=("data",))
def stop_gradient(data: Operand, *, out: Array | None = None) -> Array:
    """Return a read-only view of `data`, which `opsmith.autograd` takes for a constant.

    >>> stop_gradient([1.0, 2.0])
    array([1., 2.])
    """
    call = PythonCall("stop_gradient")
    array = call.array(data, "data")
    return call.view(array, array.shape, out)


def sum_to_shape(grad: Array, shape: Shape) -> Array:
    """Return, as a new array, the gradient of an operand that was broadcast to `grad`."""
    sizes = (1,) * (grad.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(sizes) if size != grad.shape[axis])
    if not axes:
        return grad.copy().reshape(shape)
    if grad.itemsize == 2:  # NumPy would widen these one at a time.
        grad = as_floats(grad, np.float32)
    # Across rows NumPy keeps one running total, which float32 could not hold.
    with np.errstate(all="ignore"):
        total: Array = grad.sum(axes, np.float64, keepdims=True)
        return total.reshape(shape).astype(working_dtype(grad.dtype), copy=False)


def _broadcast_rule(op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
    shape = arguments["lhs"].shape
    return op(**arguments), lambda grad: {"lhs": sum_to_shape(grad, shape)}


@operator(gradient=Gradient(_broadcast_rule, ("lhs",)), chunks=own_graph, detached=("rhs",))
def broadcast_like(
    lhs: Operand,
    rhs: Operand,
    lhs_axes: PerAxis | None = None,
    rhs_axes: PerAxis | None = None,
    *,
    out: Array | None = None,
) -> Array:
    """Return a copy of `lhs` whose axes of size 1 are repeated to the sizes of `rhs`.

    Args:
        lhs: The input.
        rhs: Only its shape is read. Unless axes are given, it has the rank of `lhs`.
        lhs_axes, rhs_axes: The axes to stretch, and for each the axis of `rhs` that gives its size.
        out: An array to receive the result.

    >>> broadcast_like([9], [[0, 0, 0]], lhs_axes=0, rhs_axes=-1)
    array([9, 9, 9])
    """
    call = PythonCall("broadcast_like")
    array, like = call.array(lhs, "lhs"), call.array(rhs, "rhs")
    shape: Shape = like.shape
    if lhs_axes is not None or rhs_axes is not None:
        stretched = call.axes(lhs_axes, "lhs_axes", array, "lhs")
        sources = call.integers(rhs_axes, "rhs_axes")
        if len(stretched) != len(sources):
            call.refuse(f"lhs_axes {stretched} and rhs_axes {sources} must be equally many")
        sizes = list(array.shape)
        for axis, source in zip(stretched, sources, strict=True):
            sizes[axis] = like.shape[call.axis(source, "rhs_axes", like, "rhs")]
        shape = tuple(sizes)
    pairs = zip(array.shape, shape, strict=False)
    if array.ndim != len(shape) or any(old not in (1, new) for old, new in pairs):
        call.refuse(
            f"lhs of shape {array.shape} cannot take the shape {shape} from rhs: "
            "the ranks must be equal, and only a size of 1 can change"
        )

    def write(target: Array) -> None:
        # What is read many times is gathered once.
        np.copyto(target, np.ascontiguousarray(array) if array.size < target.size else array)

    return call.fill(shape, array.dtype, out, write)


@operator(gradient=_OF_SHAPE_ALONE, chunks=own_graph, detached=("data",))
def shape_array(data: Operand, *, out: Array | None = None) -> Array:
    """Return the shape of `data`, in int64.

    >>> shape_array([[1, 2, 3]])
    array([1, 3])
    """
    call = PythonCall("shape_array")
    shape = call.array(data, "data").shape
    return call.result((len(shape),), np.int64, out, lambda: shape)


@operator(gradient=_OF_SHAPE_ALONE, chunks=own_graph, detached=("data",))
def arange_like(
    data: Operand,
    start: float = 0.0,
    step: float = 1.0,
    repeat: int = 1,
    ctx: object = None,
    axis: int | None = None,
    *,
    out: Array | None = None,
) -> Array:
    """Return evenly spaced values, with the shape and dtype of `data`.

    Args:
        data: Only its shape and dtype are read. An integer dtype must hold every value exactly.
        start, step: Element i is `start + step * (i // repeat)`.
        repeat: How many times each value comes.
        ctx: Ignored; here for MXNet programs.
        axis: Return a vector as long as this axis instead.
        out: An array to receive the result.

    >>> arange_like([[9.0, 9.0, 9.0]], start=1, step=0.5, axis=1)
    array([1. , 1.5, 2. ])
    """
    call = PythonCall("arange_like")
    array = call.array(data, "data")
    shape = array.shape if axis is None else (array.shape[call.axis(axis, "axis", array)],)
    start, step = call.number(start, "start"), call.number(step, "step")
    repeat, count = call.integer(repeat, "repeat", least=1), math.prod(shape)
    if kind_of(array.dtype) != "f":
        call.scalar(start, "start", array.dtype)
        call.scalar(step, "step", np.dtype(np.int64))
        last = int(start) + int(step) * (max(count - 1, 0) // repeat)
        call.scalar(last, "the last value", array.dtype)

    def compute() -> Array:
        return ramp(start, step, repeat, array.dtype, np.arange(count)).reshape(shape)

    return call.result(shape, array.dtype, out, compute)


def ramp(start: float, step: float, repeat: int, dtype: np.dtype[Any], places: Array) -> Array:
    """Return the elements of `arange_like` at these places."""
    steps = places if repeat == 1 else places // repeat
    values: Array
    if kind_of(dtype) == "f":
        values = steps * float(step) + float(start)
    else:  # What overflows here wraps back, since every value fits `dtype`.
        values = steps * int(step) + np.array(int(start) % 2**64, np.uint64).view(np.int64)
    with np.errstate(over="ignore"):
        return values.astype(dtype, copy=False)


def _cast_rule(op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
    result = op(**arguments)
    if kind_of(result.dtype) != "f":
        raise TypeError(f"cast: a result of dtype {result.dtype} has no gradient")
    return result, lambda grad: {"data": grad.copy()}


@operator(gradient=Gradient(_cast_rule, ("data",), copies_grad=True), chunks=elementwise)
def cast(data: Operand, dtype: DTypeLike, *, out: Array | None = None) -> Array:
    """Return a copy in another dtype. On the way to an integer, values are truncated and wrap.

    A float that no 64-bit integer holds, such as NaN, cannot become an integer: that raises.

    >>> cast([300, 10.9, -1], "uint8")
    array([ 44,  10, 255], dtype=uint8)
    """
    call = PythonCall("cast")
    array, wanted = call.array(data, "data"), call.named_dtype(dtype, "dtype")

    def compute() -> Any:
        if kind_of(array.dtype) != "f" or wanted.kind not in "iu":
            return array.copy() if array.dtype == wanted else as_floats(array, wanted)
        # Beyond its target's range, a direct cast differs from one CPU to the next.
        values = array.astype(np.float64, "C")
        low, high = (0, 2**64) if wanted == np.uint64 else (-sys.maxsize - 1, sys.maxsize + 1)
        for value in (values.min(initial=0), values.max(initial=0)):
            if not (math.isfinite(value) and low <= int(value) < high):
                call.refuse(f"data holds {value}, which cannot become {wanted}")
        return values.astype(np.uint64 if wanted == np.uint64 else np.int64)

    return call.result(array.shape, wanted, out, compute)
