"""In NumPy: recurrent layers."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..wire import Array

GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


def weight_shapes(
    mode: str, features: int, size: int, count: int, sides: int
) -> list[tuple[int, int]]:
    """For each of `count` directions, those of the inputs' weight and of the state's."""
    inputs = [features] * sides + [sides * size] * (count - sides)
    return [(GATES[mode] * size, depth) for each in inputs for depth in (each, size)]


def split_parameters(flat: Any, mode: str, data: Any, state: Any, sides: int) -> list[list[Any]]:
    """Return views of each direction's two weights and two biases, in any library's array."""
    count, _, size = state.shape
    weights, start = [], 0
    for rows, depth in weight_shapes(mode, data.shape[2], size, count, sides):
        weights.append(flat[start : start + rows * depth].reshape(rows, depth))
        start += rows * depth
    biases = flat[start:].reshape(count, 2, -1)
    return [[*weights[2 * at : 2 * at + 2], *biases[at]] for at in range(count)]


def _sigmoid(x: Array) -> Any:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def _step(mode: str, of_input: Array, of_state: Array, state: Array, cell: Any) -> tuple[Any, Any]:
    if mode == "lstm":
        opening, forget, candidate, output = np.split(of_input + of_state, 4, 1)
        cell = _sigmoid(forget) * cell + _sigmoid(opening) * np.tanh(candidate)
        return _sigmoid(output) * np.tanh(cell), cell
    if mode == "gru":
        gated = 2 * state.shape[1]
        reset, update = np.split(_sigmoid(of_input[:, :gated] + of_state[:, :gated]), 2, 1)
        candidate = np.tanh(of_input[:, gated:] + reset * of_state[:, gated:])
        return candidate + update * (state - candidate), None
    sums = of_input + of_state
    return np.tanh(sums) if mode == "rnn_tanh" else np.maximum(sums, 0), None


def rnn(
    data: Array,
    parameters: Array,
    state: Array,
    state_cell: Array | None = None,
    *,
    mode: str,
    state_size: int,
    num_layers: int,
    bidirectional: bool = False,
) -> Array:
    sides, (steps, batch, _) = 1 + bidirectional, data.shape
    parts = split_parameters(parameters, mode, data, state, sides)
    for first in range(0, num_layers * sides, sides):
        y = np.empty((steps, batch, sides, state_size), data.dtype)
        for at in range(first, first + sides):
            input_weight, state_weight, input_bias, state_bias = parts[at]
            sums = data.reshape(steps * batch, -1) @ input_weight.T + input_bias
            hidden, cell = state[at], None if state_cell is None else state_cell[at]
            for time in range(steps)[:: -1 if at > first else 1]:
                of_input = sums[time * batch : (time + 1) * batch]
                of_state = hidden @ state_weight.T + state_bias
                hidden, cell = _step(mode, of_input, of_state, hidden, cell)
                y[time, :, at - first] = hidden
        data = y.reshape(steps, batch, -1)
    return data


FUNCTIONS: dict[str, Callable[..., Any]] = {"rnn": rnn}
