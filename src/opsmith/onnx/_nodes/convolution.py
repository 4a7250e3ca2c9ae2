"""Convolution and its transpose.

`opsmith.Conv` and `opsmith.ConvTranspose` also add a residual, and then apply an `activation`. With
`channels_last`, their weight's second axis has been moved to the end, and they run in that layout.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from opsmith._core.aliases import Array
from opsmith.ffi import get_function
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes import activations
from opsmith.onnx._nodes.windows import CHANNELS_LAST, has_channels_last, padding, per_axis
from opsmith.onnx._running.registry import Function, builds

_convolution: Callable[..., Array] = get_function("npx.convolution")
_deconvolution: Callable[..., Array] = get_function("npx.deconvolution")


@builds("Conv", "opsmith.Conv")
def convolution(
    node: Node,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] | None = None,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    activation: str | None = None,
    channels_last: bool = False,
) -> Function:
    window = (*map(per_axis, (kernel_shape, strides, dilations)), padding(auto_pad, pads))

    def layer(x: Array, weight: Any, bias: Any, layout: str | None, *epilogue: Any) -> Array:
        return _convolution(
            x, weight, bias, None, *window, None, group, layout, None, None, *epilogue
        )

    return _in_its_layout(node, layer, activation, channels_last)


@builds("ConvTranspose", "opsmith.ConvTranspose")
def transposed_convolution(
    node: Node,
    *,
    auto_pad: str = "NOTSET",
    dilations: Sequence[int] | None = None,
    group: int = 1,
    kernel_shape: Sequence[int] | None = None,
    output_padding: Sequence[int] | None = None,
    output_shape: Sequence[int] | None = None,
    pads: Sequence[int] | None = None,
    strides: Sequence[int] | None = None,
    activation: str | None = None,
    channels_last: bool = False,
) -> Function:
    window = tuple(map(per_axis, (kernel_shape, strides, dilations)))
    stated = padding(auto_pad, pads), per_axis(output_padding)
    is_derived = output_shape or isinstance(stated[0], str)

    def derived(sizes: Sequence[int], kernel: Sequence[int]) -> tuple[Any, ...]:
        """Return the padding and the output padding that give the sizes that are asked for."""
        ones, ends, extras = [1] * len(sizes), [], []
        axes = zip(sizes, kernel, strides or ones, dilations or ones, strict=True)
        for axis, (size, taps, stride, dilation) in enumerate(axes):
            extra = output_padding[axis] if output_padding else 0
            full = stride * (size - 1) + dilation * (taps - 1) + 1 + extra
            wanted = output_shape[axis - len(sizes)] if output_shape else min(size * stride, full)
            excess = max(full - wanted, 0)
            before = excess // 2 if auto_pad == "SAME_UPPER" else excess - excess // 2
            ends.append((before, excess - before))
            extras.append(extra + max(wanted - full, 0))
        return tuple(ends), tuple(extras)

    def layer(x: Array, weight: Any, bias: Any, layout: str | None, *epilogue: Any) -> Array:
        spatial = slice(1, -1) if layout else slice(2, None)
        ends = derived(x.shape[spatial], weight.shape[spatial]) if is_derived else stated
        options = (*window, *ends, None, None, group, layout, None)
        return _deconvolution(x, weight, bias, None, *options, *epilogue)

    return _in_its_layout(node, layer, activation, channels_last)


def _in_its_layout(
    node: Node, layer: Callable[..., Array], activation: str | None, channels_last: bool
) -> Function:
    """Return a node's function, given `layer(x, weight, bias, layout, activation, residual)`."""
    is_constant = node.constant(1) is not None

    def fused(
        x: Array, weight: Any, bias: Any = None, residual: Any = None, kind: Any = activation
    ) -> Array:
        if not channels_last:
            if is_constant or not has_channels_last(x):
                return layer(x, weight, bias, None, kind, residual)
            weight = weight.transpose(0, *range(2, weight.ndim), 1)
        if x.ndim != weight.ndim:
            raise ValueError(f"X must have {weight.ndim} axes, as W has, but has shape {x.shape}")
        layout, inward, outward = CHANNELS_LAST[x.ndim]
        if residual is not None:
            residual = residual.transpose(inward)
        return layer(x.transpose(inward), weight, bias, layout, kind, residual).transpose(outward)

    def with_residual(x: Array, weight: Any, bias: Any, residual: Array) -> Any:
        if residual.dtype == x.dtype:
            try:
                return fused(x, weight, bias, residual)
            except ValueError:
                pass  # It needs broadcasting. Any other fault is raised again below.
        total = fused(x, weight, bias, None, None) + residual
        return activations.activation(total, kind=activation) if activation else total

    return with_residual if node.input(3) else fused
