"""Padding."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opsmith._core.aliases import Arguments, Array, Operand
from opsmith._core.chunking import Layout, only
from opsmith._core.convert import MAX_RANK
from opsmith._core.declaration import Forward, Gradient, Op, Wanted, operator
from opsmith._core.dtypes import working_dtype
from opsmith._core.python_call import PythonCall

__all__ = ["pad"]

_Region: TypeAlias = tuple[slice, ...]


class _Axis(NamedTuple):
    kept: slice  # What negative widths leave of the data.
    start: int  # Where that lies in the result.
    stop: int
    size: int  # Of the result.


def _plan(call: PythonCall, array: Any, mode: str, pad_width: object) -> list[_Axis]:
    widths = call.integers(pad_width, "pad_width", 2 * MAX_RANK)
    if len(widths) != 2 * array.ndim:
        call.refuse(
            f"pad_width must have two entries for each axis of data of shape {array.shape}, "
            f"got {widths}"
        )
    axes: list[_Axis] = []
    for size, before, after in zip(array.shape, widths[::2], widths[1::2], strict=True):
        kept = slice(max(-before, 0), size - max(-after, 0))
        count, widest = kept.stop - kept.start, max(before, after, 0)
        needed = {"constant": 0, "edge": 1, "reflect": widest + 1}[mode] if widest else 0
        if count < needed:
            call.refuse(
                f"axis {len(axes)} of data of shape {array.shape} is too short for "
                f"pad_width {(before, after)} in mode {mode!r}"
            )
        start = max(before, 0)
        axes.append(_Axis(kept, start, start + count, before + size + after))
    return axes


def _interior(axes: list[_Axis]) -> _Region:
    return tuple(slice(axis.start, axis.stop) for axis in axes)


def _borders(axes: list[_Axis], mode: str) -> Iterator[tuple[int, _Region, _Region]]:
    """Yield an axis, a border of the result along it, and the part that the border repeats.

    The last axis comes first, so that each border can include the corners of those before it.
    """
    for at, (_, start, stop, size) in reversed(list(enumerate(axes))):
        if mode == "reflect":
            lowest = 2 * stop - size - 2
            sources = slice(2 * start, start, -1), slice(stop - 2, _before(lowest), -1)
        else:
            sources = slice(start, start + 1), slice(stop - 1, stop)
        inside = _interior(axes[:at])
        if start > 0:
            yield at, (*inside, slice(start)), (*inside, sources[0])
        if stop < size:
            yield at, (*inside, slice(stop, size)), (*inside, sources[1])


def _before(stop: int) -> int | None:
    """A stop of -1 would mean the last element."""
    return stop if stop >= 0 else None


def _pad_rule(op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
    result, data, mode = op(**arguments), arguments["data"], arguments["mode"]
    axes = _plan(PythonCall("pad"), data, mode, arguments["pad_width"])

    def backward(grad: Array) -> dict[str, Array]:
        if mode != "constant":
            grad = grad.astype(working_dtype(grad.dtype))
            with np.errstate(all="ignore"):
                for axis, border, source in reversed(list(_borders(axes, mode))):
                    part = grad[border]
                    grad[source] += part.sum(axis, keepdims=True) if mode == "edge" else part
        gradient = np.zeros(data.shape, grad.dtype)
        gradient[tuple(axis.kept for axis in axes)] = grad[_interior(axes)]
        return {"data": gradient}

    return result, backward


def _pad_chunks(operands: Arguments, options: Arguments) -> Layout:
    data, widths = operands["data"], options["pad_width"]
    axes = only(data, *(at for at in range(data.ndim) if not any(widths[2 * at : 2 * at + 2])))
    return Layout({"data": axes}, [axes])


@operator(gradient=Gradient(_pad_rule, ("data",)), chunks=_pad_chunks)
def pad(
    data: Operand,
    mode: str,
    pad_width: Sequence[int],
    constant_value: float = 0.0,
    *,
    out: Array | None = None,
) -> Array:
    """Add elements before and after `data` along any of its axes.

    Args:
        data: The input, whose dtype the result has.
        mode: `constant`; `edge`, which repeats the outermost element; or `reflect`, which mirrors
            about it, by less than the axis's size.
        pad_width: `(before_0, after_0, before_1, after_1, ...)`, for every axis. A negative width
            cuts elements off, before any are added.
        constant_value: What `constant` adds. An integer dtype must hold it exactly.
        out: An array to receive the result.

    >>> pad([1, 2, 3], "reflect", (2, 1))
    array([3, 2, 1, 2, 3, 2])
    """
    call = PythonCall("pad")
    array = call.array(data, "data")
    call.choice(mode, "mode", ("constant", "edge", "reflect"))
    axes = _plan(call, array, mode, pad_width)
    value = call.scalar(constant_value, "constant_value", array.dtype)

    def write(target: Array) -> None:
        target[_interior(axes)] = array[tuple(axis.kept for axis in axes)]
        for _, border, source in _borders(axes, mode):
            target[border] = value if mode == "constant" else target[source]

    return call.fill(tuple(axis.size for axis in axes), array.dtype, out, write)
