"""Recurrent layers as a plain loop, for peepholes, clipping and unusual activations."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._nodes import activations
from opsmith.onnx._nodes.arguments import chosen
from opsmith.onnx._nodes.dense import dense_alone
from opsmith.onnx._nodes.indexing import check_indices
from opsmith.onnx._nodes.memory import widened
from opsmith.onnx._running.registry import Function


def _affine(x: Array, *, alpha: float = 1.0, beta: float = 0.0) -> Any:
    return alpha * x + beta


def _scaled_tanh(x: Array, *, alpha: float = 1.0, beta: float = 1.0) -> Any:
    return alpha * np.tanh(beta * x)


_CURVES: dict[str, Function] = {
    "affine": _affine,
    "elu": activations.elu,
    "hardsigmoid": activations.hard_sigmoid,
    "leakyrelu": activations.leaky_relu,
    "relu": partial(activations.activation, kind="relu"),
    "scaledtanh": _scaled_tanh,
    "sigmoid": partial(activations.activation, kind="sigmoid"),
    "softplus": partial(activations.activation, kind="softrelu"),
    "softsign": partial(activations.activation, kind="softsign"),
    "tanh": partial(activations.activation, kind="tanh"),
    "thresholdedrelu": activations.thresholded_relu,
}


def curves_of(names: list[str], alphas: Sequence[float], betas: Sequence[float]) -> list[Function]:
    """Each activation that has an alpha or a beta takes the next one, while they last."""
    left = {"alpha": list(alphas), "beta": list(betas)}
    curves: list[Function] = []
    for name in names:
        curve = chosen("an activation", name, _CURVES)
        keys = getattr(curve, "__kwdefaults__", ())
        curves.append(partial(curve, **{key: left[key].pop(0) for key in keys if left[key]}))
    return curves


class Cell(NamedTuple):
    op: str
    curves: list[Function]
    clip: float | None
    couples_gates: bool
    resets_last: bool

    def gate(self, curve: int, sums: Array) -> Any:
        return self.curves[curve](sums if self.clip is None else sums.clip(-self.clip, self.clip))

    def step(self, given: Array, r: Array, bias: Array, peepholes: Any, *old: Array) -> list[Any]:
        """Return the next states. `given` is the part of the gates' sums that the input gives."""
        recalled = dense_alone(old[0], r, bias)
        if self.op == "RNN":
            return [self.gate(0, given + recalled)]
        if self.op == "LSTM":
            return self._lstm(given + recalled, peepholes, old[1])
        split = 2 * r.shape[1]
        update, reset = np.split(self.gate(0, (given + recalled)[:, :split]), 2, 1)
        if self.resets_last:
            recalled = reset * recalled[:, split:]
        else:
            recalled = dense_alone(reset * old[0], r[split:], bias[split:])
        return [(1 - update) * self.gate(1, given[:, split:] + recalled) + update * old[0]]

    def _lstm(self, sums: Array, peepholes: Array, memory: Array) -> list[Any]:
        enter, leave, forget, candidate = np.split(sums, 4, 1)
        to_enter, to_leave, to_forget = np.split(peepholes, 3)
        enter = self.gate(0, enter + to_enter * memory)
        forget = 1 - enter if self.couples_gates else self.gate(0, forget + to_forget * memory)
        memory = forget * memory + enter * self.gate(1, candidate)
        return [self.gate(0, leave + to_leave * memory) * self.curves[2](memory), memory]


def step_by_step(
    cells: list[Cell], directions: list[bool], checked: Function, x: Array, *rest: Any
) -> tuple[Array, ...]:
    w, r, b, lengths, hidden, memory, peepholes = (*rest, *[None] * 7)[:7]
    w, r, b = map(widened, checked(w, r, b))
    if x.ndim != 3:
        raise ValueError(f"X must have 3 axes, got shape {x.shape}")
    (steps, batch, _), count, size = x.shape, len(cells), r.shape[2]

    def given_or(fill: int, name: str, array: Any, *shape: int) -> Any:
        if array is not None and array.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, got {array.shape}")
        return np.full(shape, fill, w.dtype) if array is None else array.astype(w.dtype)

    lengths = given_or(steps, "sequence_lens", lengths, batch)
    check_indices(lengths, 0, steps + 1, "sequence_lens")
    peepholes = given_or(0, "P", peepholes, count, 3 * size)
    states = [given_or(0, "initial_h", hidden, count, batch, size)]
    if cells[0].op == "LSTM":
        states.append(given_or(0, "initial_c", memory, count, batch, size))

    y = np.zeros((steps, count, batch, size), w.dtype)
    for way, (cell, is_backwards) in enumerate(zip(cells, directions, strict=True)):
        input_bias, state_bias = np.split(b[way], 2)
        given, old = dense_alone(widened(x), w[way], input_bias), [each[way] for each in states]
        for time in reversed(range(steps)) if is_backwards else range(steps):
            new = cell.step(given[time], r[way], state_bias, peepholes[way], *old)
            for target, values in zip([y[time, way], *old], [new[0], *new], strict=True):
                np.copyto(target, values, where=(time < lengths)[:, None])
    return tuple(each.astype(x.dtype, copy=False) for each in (y, *states))
