"""Large inputs that are not C-contiguous, for operators that give the same values in any order.

A transposed array is computed in the order of its memory, and so is its result, as with a ufunc;
an activation also reads a slice's rows in place.
Each function takes a packed function and its arguments, and may return NotImplemented, for the
input to be copied as usual.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.ffi import get_function

_SHORTEST_ROW = 32  # That is worth a call of the kernel.
_CHANNELS_LAST = {3: "NWC", 4: "NHWC", 5: "NDHWC"}
_CHANNELS_FIRST = {3: "NCW", 4: "NCHW", 5: "NCDHW"}


def elementwise(packed: Callable[..., Any], data: Array, *arguments: Any) -> Any:
    *options, out = arguments
    return _elementwise(packed, _by_rows(packed), data, options, out)


def leaky_relu(packed: Callable[..., Any], data: Array, gamma: Any, *arguments: Any) -> Any:
    *options, out = arguments
    if gamma is not None:
        return NotImplemented  # Its slopes follow an axis.
    return _elementwise(
        lambda dense, *rest: packed(dense, None, *rest), _by_rows(packed), data, options, out
    )


def _by_rows(packed: Callable[..., Any]) -> Callable[..., Any]:
    return get_function(f"{packed.__name__}.by_rows")


def _elementwise(
    whole: Callable[..., Any],
    by_rows: Callable[..., Any],
    data: Array,
    options: list[Any],
    out: Any,
) -> Any:
    order = _order_of(data)
    ordered = data.transpose(order)
    if ordered.flags.c_contiguous:
        return _call(whole, data, order, options, out)
    if out is None and ordered.shape[-1] >= _SHORTEST_ROW and ordered.strides[-1] == data.itemsize:
        return _call(by_rows, data, order, options, None)
    return NotImplemented


def batch_norm(packed: Callable[..., Any], x: Array, *arguments: Any) -> Any:
    *options, output_mean_var, axis, out = arguments
    order = _order_of(x)
    if not (
        x.transpose(order).flags.c_contiguous
        and all(type(each) is np.ndarray and each.ndim == 1 for each in options[:4])
        and output_mean_var is False
        and type(axis) is int
        and -x.ndim <= axis < x.ndim
    ):
        return NotImplemented
    return _call(packed, x, order, [*options, False, order.index(axis % x.ndim)], out)


def pooling(packed: Callable[..., Any], data: Array, *arguments: Any) -> Any:
    """Channels-last memory that is viewed as channels first. Sums would round differently."""
    *options, layout, out, dilate, return_indices = arguments
    order = [0, *range(2, data.ndim), 1]
    if not (
        data.ndim in _CHANNELS_LAST
        and data.transpose(order).flags.c_contiguous
        and _is_text(options[3], "max")
        and (layout is None or _is_text(layout, _CHANNELS_FIRST[data.ndim]))
        and out is None
        and return_indices is False
    ):
        return NotImplemented
    options.append(_CHANNELS_LAST[data.ndim])
    return _call(lambda *given: packed(*given, dilate), data, order, options, None)


def _is_text(option: object, text: str) -> bool:
    return isinstance(option, str) and option == text


def _order_of(data: Array) -> list[int]:
    """Return the axes from the longest stride to the shortest."""
    # Axes that are broadcast or of size 1 go first, so that the last is a real row.
    steps = [abs(step) * (size > 1) for step, size in zip(data.strides, data.shape, strict=True)]
    return sorted(range(data.ndim), key=lambda axis: (steps[axis] != 0, -steps[axis]))


def _call(
    packed: Callable[..., Any], data: Array, order: list[int], options: list[Any], out: Any
) -> Any:
    if out is not None and not (
        type(out) is np.ndarray and (out.shape, out.strides) == (data.shape, data.strides)
    ):
        return NotImplemented
    try:
        target = None if out is None else out.transpose(order)
        result = packed(data.transpose(order), *options, target)
    except (TypeError, ValueError, IndexError):
        return NotImplemented  # The usual call casts the data, or words the error in its shape.
    return result.transpose([*map(order.index, range(data.ndim))]) if out is None else out
