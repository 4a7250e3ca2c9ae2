"""As ONNX nodes: recurrent layers."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ...numpy_families.recurrent import split_parameters
from ...wire import Array
from .nodes import Node

# The operator, where each of its gates is in our order, and its attributes.
_CELLS: dict[str, tuple[str, list[int], dict[str, object]]] = {
    "lstm": ("LSTM", [0, 3, 1, 2], {}),
    "gru": ("GRU", [1, 0, 2], {"linear_before_reset": 1}),
    "rnn_tanh": ("RNN", [0], {}),
    "rnn_relu": ("RNN", [0], {"activations": ["Relu"]}),
}


def _rnn(
    data: Array,
    parameters: Array,
    *states: Array,
    mode: str,
    state_size: int,
    num_layers: int,
    bidirectional: bool = False,
) -> Node:
    if num_layers > 1 or bidirectional:
        raise NotImplementedError("one node gives this result only for one layer and direction")
    if data.dtype == np.float64:
        raise NotImplementedError("has no recurrent layers of float64")
    op_type, order, attributes = _CELLS[mode]

    def reordered(part: Array) -> Array:
        gates = np.split(part, len(order))
        return np.concatenate([gates[at] for at in order])[None]

    (parts,) = split_parameters(parameters, mode, data, states[0], 1)
    input_weight, state_weight, *biases = map(reordered, parts)
    lengths = np.full(data.shape[1], len(data), np.int32)
    constants = [input_weight, state_weight, np.concatenate(biases, 1), lengths, *states]
    node = Node(op_type, data, constants=constants, hidden_size=state_size, **attributes)
    node.to_answer = lambda results: [results[0][:, 0]]
    return node


NPX: dict[str, Callable[..., Node]] = {"rnn": _rnn}
