"""LSTM, GRU and RNN. The usual cells are a packed function; `recurrent_steps` has the rest."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith._core.weights import prepare
from opsmith.ffi import get_function
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._nodes.arguments import as_many_as_named, chosen
from opsmith.onnx._nodes.recurrent_steps import Cell, curves_of, step_by_step
from opsmith.onnx._running.registry import Function, builds

_layer = get_function("npx.rnn.layer")

# Where each gate of the packed function lies among ONNX's.
_GATES = {"LSTM": [0, 2, 3, 1], "GRU": [1, 0, 2], "RNN": [0]}
_USUAL_ACTIVATIONS = {
    "LSTM": ["sigmoid", "tanh", "tanh"],
    "GRU": ["sigmoid", "tanh"],
    "RNN": ["tanh"],
}
_RUNS_BACKWARDS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


@builds(*_GATES, since=7)
def build_recurrent(
    node: Node,
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> Function:
    op, directions = node.op, chosen("direction", direction, _RUNS_BACKWARDS)
    usual = _USUAL_ACTIVATIONS[op]
    names = [name.lower() for name in activations] or usual * len(directions)
    if len(names) not in (len(usual) * len(directions), len(usual) * 2):
        raise ValueError(f"activations must name {len(usual)} for each direction, got {names}")

    checked = partial(_checked_weights, len(_GATES[op]), len(directions), hidden_size)
    is_plain = clip is None and not input_forget and not node.input(7)
    if is_plain and (packed := _packed_cell(op, names, linear_before_reset)):
        run = _by_packed_function(node, packed, directions, checked)
    else:
        curves = curves_of(names, activation_alpha, activation_beta)
        cells = [
            Cell(op, curves[i * len(usual) :], clip, bool(input_forget), bool(linear_before_reset))
            for i in range(len(directions))
        ]
        run = partial(step_by_step, cells, directions, checked)
    if node.input(4):
        run = partial(_clearing_empty_sequences, run)
    return as_many_as_named(node, partial(_batch_first, run) if layout else run)


def _packed_cell(op: str, names: list[str], linear_before_reset: int) -> str | None:
    usual = _USUAL_ACTIVATIONS[op]
    if op == "RNN":
        return f"rnn_{names[0]}" if set(names) in ({"tanh"}, {"relu"}) else None
    if names not in (usual, usual * 2):
        return None
    return "gru_reset_first" if op == "GRU" and not linear_before_reset else op.lower()


def _checked_weights(
    gates: int, directions: int, size: int | None, w: Array, r: Array, b: Array | None
) -> tuple[Array, Array, Array]:
    """Return them, with zeros for a bias that was left out."""
    if w.ndim != 3 or r.ndim != 3:
        raise ValueError(f"W and R must have 3 axes, got shapes {w.shape} and {r.shape}")
    size = r.shape[2] if size is None else size
    for name, array, shape in (
        ("W", w, (directions, gates * size, w.shape[2])),
        ("R", r, (directions, gates * size, size)),
        ("B", b, (directions, 2 * gates * size)),
    ):
        if array is not None and array.shape != shape:
            raise ValueError(f"{name} must have shape {shape}, got {array.shape}")
    return w, r, np.zeros((directions, 2 * gates * size), w.dtype) if b is None else b


def _by_packed_function(
    node: Node, cell: str, directions: list[bool], checked: Function
) -> Function:
    gates = _GATES[node.op]

    def reordered(x: Array, parts: int = 1) -> Array:
        return x.reshape(parts, len(gates), -1).take(gates, 1).reshape(x.shape)

    def weights_of(*given: Array | None) -> list[tuple[Any, Any, Array]]:
        each = zip(*checked(*given), strict=True)
        return [(reordered(w), reordered(r), reordered(b, 2)) for w, r, b in each]

    ready = None
    if all(value is None or value.constant is not None for value in node.inputs[1:4]):
        plain = weights_of(node.constant(1), node.constant(2), node.constant(3))
        ready = [(prepare(w), prepare(r), b) for w, r, b in plain]

    def one_way(
        x: Array, w: Array, r: Array, b: Any = None, lengths: Any = None, *states: Any
    ) -> tuple[Array, ...]:
        weights = (ready or weights_of(w, r, b))[0]
        hidden, memory, *_ = *states, None, None
        y, *last = _layer(x, *weights, hidden, memory, lengths, cell, directions[0], None)
        return y[:, None], *last

    def both_ways(
        x: Array, w: Array, r: Array, b: Any = None, lengths: Any = None, *states: Any
    ) -> tuple[Array, ...]:
        hidden, memory, *_ = *states, None, None
        ways = []
        for weights, part in zip(ready or weights_of(w, r, b), np.s_[:1, 1:], strict=True):
            first = [None if state is None else state[part] for state in (hidden, memory)]
            ways.append(_layer(x, *weights, *first, lengths, cell, bool(part.start), None))
        ys, *last = zip(*ways, strict=True)
        # Most models go on to join the directions of each step, which is then a view.
        return np.stack(ys, 2).swapaxes(1, 2), *map(np.concatenate, last)

    return one_way if len(directions) == 1 else both_ways


def _clearing_empty_sequences(run: Function, *inputs: Any) -> Any:
    """As in ONNX Runtime, a sequence of no steps ends in zeros, whatever its first states."""
    results, lengths = run(*inputs), inputs[4]
    if not lengths.all():
        for state in results[1:]:
            state[:, lengths == 0] = 0
    return results


def _batch_first(run: Function, *inputs: Any) -> tuple[Array, ...]:
    has_batch = (0, 5, 6)
    turned = [
        each.swapaxes(0, 1) if i in has_batch and each is not None else each
        for i, each in enumerate(inputs)
    ]
    y, *last = run(*turned)
    return y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in last)
