"""The operator. Without dropout or a gradient, it is one native call."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from opsmith._core.aliases import Arguments, Array, Operand
from opsmith._core.chunking import Axes, Layout
from opsmith._core.declaration import Forward, Gradient, Op, Wanted, operator
from opsmith._core.python_call import PythonCall
from opsmith.ffi import get_function
from opsmith.npx._rnn.training import FLOAT_OPERANDS, Stack

_rnn = get_function("npx.rnn")


def _rule(op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
    stack = Stack(arguments)
    return stack.forward(keep=True), partial(stack.backward, wanted=wanted)


def _chunks(operands: Arguments, options: Arguments) -> Layout:
    layers = len(range(0, operands["state"].shape[0], 1 + options["bidirectional"]))
    if options["training"] and options["p"] and layers > 1:
        raise ValueError(
            "rnn: with training=True, p would drop the same elements of every block of a Dask "
            "array; run a layer at a time, with npx.dropout between them"
        )
    batched: Axes = (None, "batch", None)
    inputs = dict.fromkeys(("data", "state", "state_cell"), batched)
    if options["use_sequence_length"] in (None, True):
        inputs["sequence_length"] = ["batch"]
    else:
        operands.pop("sequence_length", None)
    return Layout(inputs, [batched] * 3)


@operator(_rnn, gradient=Gradient(_rule, FLOAT_OPERANDS, of_every_result=True), chunks=_chunks)
def rnn(
    data: Operand,
    parameters: Operand,
    state: Operand,
    state_cell: Operand | None = None,
    sequence_length: Operand | None = None,
    mode: str | None = None,
    state_size: int | None = None,
    num_layers: int | None = None,
    bidirectional: bool = False,
    state_outputs: bool = False,
    p: float = 0.0,
    use_sequence_length: bool | None = None,
    projection_size: int | None = None,
    lstm_state_clip_min: float | None = None,
    lstm_state_clip_max: float | None = None,
    lstm_state_clip_nan: bool | None = None,
    *,
    rng: np.random.Generator | int | None = None,
    training: bool = False,
    out: Array | None = None,
) -> Any:
    """Run sequences through recurrent layers, with the cells and the order of gates of PyTorch's.

    Args:
        data: Of shape `(steps, batch, features)`.
        parameters: One vector. For each layer and direction in turn it holds the inputs' weight of
            `(gates * state_size, inputs)`, the state's of `(gates * state_size, width)` and any
            projection of `(width, state_size)`. After all of those come each one's two biases of
            `(gates * state_size,)`, the inputs' first.
        state: The first hidden states, of shape `(num_layers * directions, batch, width)`. The
            width is `projection_size`, or else `state_size`.
        state_cell: An LSTM's first cells, of shape `(num_layers * directions, batch, state_size)`.
        sequence_length: How many steps each sequence has, from 0. Past those its data counts for
            nothing, its results are 0 and its states rest. The reverse direction starts there.
        mode: Required. `lstm` has 4 gates (input, forget, candidate, output), `gru` 3 (reset,
            update, candidate), and `rnn_tanh` and `rnn_relu` 1.
        state_size, num_layers: Checked against the states, if given.
        bidirectional: Whether each layer also runs in reverse, and joins the two results.
        state_outputs: Also return the last states.
        p: The share of each layer's results, but the last's, that training drops.
        use_sequence_length: None uses the lengths if there are any, False ignores them, and True
            demands them.
        projection_size: The width to which an LSTM projects its hidden state.
        lstm_state_clip_min, lstm_state_clip_max: Bounds for an LSTM's cells, at every step.
        lstm_state_clip_nan: Whether, with those, a NaN there becomes the lower bound.
        rng, training: As for `dropout`.
        out: An array to receive the first result.

    Returns:
        The last layer's states at every step, of shape `(steps, batch, directions * width)`. With
        `state_outputs`, a tuple of that, the last `state` and an LSTM's last `state_cell`.

    >>> rnn([[[1.0]], [[2.0]], [[3.0]]], [1, 10, 0, 0], [[[0]]], mode="rnn_relu").ravel()
    array([  1.,  12., 123.])
    """
    if training is not False and PythonCall("rnn").flag(training, "training"):
        return Stack(dict(locals())).forward(keep=False)
    return _rnn(
        data, parameters, state, state_cell, sequence_length, mode, state_size, num_layers,
        bidirectional, state_outputs, p, use_sequence_length, projection_size, lstm_state_clip_min,
        lstm_state_clip_max, lstm_state_clip_nan, out,
    )  # fmt: skip
