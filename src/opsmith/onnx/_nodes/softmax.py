"""Softmax and LogSoftmax. Before opset 13 they span all the axes from `axis` on."""

from __future__ import annotations

from math import prod
from typing import Any

from opsmith._core.aliases import Array
from opsmith.ffi import get_function
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.arguments import checked_axis
from opsmith.onnx._nodes.memory import memory_order, reshaped
from opsmith.onnx._running.registry import Function, builds

_PACKED = {"Softmax": get_function("npx.softmax"), "LogSoftmax": get_function("npx.log_softmax")}


@builds(*_PACKED, since=13)
def along_one_axis(node: Node, *, axis: int = -1) -> Function:
    packed = _PACKED[node.op]

    def normalised(x: Array) -> Any:
        if x.flags.c_contiguous:
            return packed(x, axis, None, None, False, None, None)
        order, back = memory_order(x.shape, x.strides)
        place = order.index(checked_axis(axis, x.ndim))
        return packed(x.transpose(order), place, None, None, False, None, None).transpose(back)

    return normalised


@builds(*_PACKED)
def along_last_axes(node: Node, *, axis: int = 1) -> Function:
    along_last = along_one_axis(node)

    def normalised(x: Array) -> Any:
        shape, first = x.shape, checked_axis(axis, x.ndim)
        if first == x.ndim - 1:
            return along_last(x)
        return along_last(reshaped(x, (*shape[:first], prod(shape[first:])))).reshape(shape)

    return normalised
