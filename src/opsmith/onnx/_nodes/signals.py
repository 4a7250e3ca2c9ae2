"""Fourier transforms, windows and mel filters. A complex number is a last axis of two."""

from __future__ import annotations

from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._ir.dtypes import dtype_of
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.arguments import checked_axis
from opsmith.onnx._nodes.memory import widened
from opsmith.onnx._running.registry import Function, builds, computes


@builds("DFT")
def dft(node: Node, *, axis: int | None = None, inverse: int = 0, onesided: int = 0) -> Function:
    usual_axis = (1 if node.version < 20 else -2) if axis is None else axis
    name = ("i" if inverse else "") + ("rfft" if onesided else "fft")

    def transformed(x: Array, length: Any = None, axis: Any = None) -> Array:
        place = checked_axis(usual_axis if axis is None else axis.item(), x.ndim)
        count = None if length is None else length.item()
        return _as_pairs(getattr(np.fft, name)(_as_numbers(x, name), count, place), x.dtype)

    return transformed


@computes("STFT")
def stft(
    x: Array, step: Array, window: Any = None, length: Any = None, *, onesided: int = 1
) -> Array:
    name = "rfft" if onesided else "fft"
    signal = _as_numbers(x, name)
    size = signal.shape[-1] if window is None else len(window)
    if length is not None:
        if window is not None and length.item() != size:
            raise ValueError(f"frame_length is {length.item()}, but window has {size} elements")
        size = length.item()
    if step.item() < 1:
        raise ValueError(f"frame_step must be positive, got {step.item()}")
    frames = np.lib.stride_tricks.sliding_window_view(signal, size, -1)[..., :: step.item(), :]
    weighted = frames if window is None else frames * widened(window)
    return _as_pairs(getattr(np.fft, name)(weighted), x.dtype)


def _as_numbers(x: Array, transform: str) -> Any:
    """In double precision, whose error does not show beside a spectrum's smallest values."""
    if x.shape[-1] == 1:
        return x[..., 0].astype(np.float64)
    if x.shape[-1] != 2 or transform == "rfft":
        wanted = "1, for a onesided result" if transform == "rfft" else "1 or 2"
        raise ValueError(f"the signal's last axis must have size {wanted}, got shape {x.shape}")
    return np.ascontiguousarray(x, np.float64).view(np.complex128)[..., 0]


def _as_pairs(numbers: Array, dtype: np.dtype[Any]) -> Array:
    return np.ascontiguousarray(numbers)[..., None].view(np.float64).astype(dtype)


@computes("HannWindow")
def hann_window(size: Array, *, output_datatype: int = 1, periodic: int = 1) -> Array:
    return _cosines((0.5, -0.5), size, periodic, output_datatype)


@computes("BlackmanWindow")
def blackman_window(size: Array, *, output_datatype: int = 1, periodic: int = 1) -> Array:
    return _cosines((0.42, -0.5, 0.08), size, periodic, output_datatype)


@builds("HammingWindow")
def hamming_window(
    node: Node,
    *,
    alpha: float = 0.54,
    beta: float = 0.46,
    output_datatype: int = 1,
    periodic: int = 1,
) -> Function:
    weights = (alpha, -beta) if node.version >= 29 else (25 / 46, -21 / 46)
    return lambda size: _cosines(weights, size, periodic, output_datatype)


def _cosines(weights: tuple[float, ...], size: Array, periodic: int, code: int) -> Array:
    count = size.item()
    if count < 0:
        raise ValueError(f"size must not be negative, got {count}")
    angles = np.arange(count) * (2 * np.pi) / (count if periodic else count - 1)
    terms = [weight * np.cos(order * angles) for order, weight in enumerate(weights)]
    return np.asarray(sum(terms), dtype_of(code))


@computes("MelWeightMatrix")
def mel_weight_matrix(
    bands: Array, length: Array, rate: Array, low: Array, high: Array, *, output_datatype: int = 1
) -> Array:
    count, bins = bands.item() + 2, length.item() // 2 + 1
    first, last = np.log1p(low.item() / 700), np.log1p(high.item() / 700)
    hertz = 700 * np.expm1(first + np.arange(count) * (last - first) / count)
    corners = (length.item() + 1) * hertz // rate.item()
    if count < 2 or not 0 <= corners[0] <= corners[-1] <= bins:
        got = f"{count - 2} from {low.item()} to {high.item()} Hz"
        raise ValueError(f"its bands must lie between 0 and half the sample rate, got {got}")
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    at = np.arange(bins)[:, None]
    rising = 1 - (peak - at) / np.maximum(peak - left, 1)
    falling = 1 - (at - peak) / np.maximum(right - peak, 1)
    return np.asarray(np.minimum(rising, falling).clip(0), dtype_of(output_datatype))
