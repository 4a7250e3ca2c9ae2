"""A direction of a layer at a time: for dropout between the layers, and for gradients."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from opsmith import _native
from opsmith._core.aliases import Arguments, Array, Shape
from opsmith._core.declaration import Wanted
from opsmith._core.described import Described
from opsmith._core.dtypes import as_floats
from opsmith._core.python_call import PythonCall
from opsmith.ffi import get_function
from opsmith.npx._dense import batch_dot
from opsmith.npx._dropout import draw_key, drop, to_generator

_rnn = get_function("npx.rnn")
_layer = get_function("npx.rnn.layer")
_gradient = get_function("npx.rnn.gradient")

FLOAT_OPERANDS = ("data", "parameters", "state", "state_cell")
_GATES = {"lstm": 4, "gru": 3, "rnn_relu": 1, "rnn_tanh": 1}


class Parts(NamedTuple):
    """One direction's views of the flat parameters, or of their gradient."""

    input_weight: Array
    state_weight: Array
    projection: Array | None
    bias: Array


class Trace(NamedTuple):
    """What one direction's forward pass keeps."""

    x: Array
    kept: Array
    old_states: Array


class Stack:
    """A call of `rnn`. Directions are numbered as the states' first axis numbers them."""

    def __init__(self, arguments: Arguments) -> None:
        self._call = call = PythonCall("rnn")
        given = {
            name: arguments[name]
            for name in FLOAT_OPERANDS
            if name != "state_cell" or arguments[name] is not None
        }
        self._arrays = dict(zip(given, call.floats(**given), strict=True))
        if (lengths := arguments["sequence_length"]) is not None:
            self._arrays["sequence_length"] = lengths = call.array(lengths, "sequence_length")
        described = {name: Described(a.shape, a.dtype) for name, a in self._arrays.items()}
        checked = arguments | described | {"out": None}
        results = _rnn(*(checked[name] for name in _native.parameters["npx.rnn"]))
        self._results = results if isinstance(results, tuple) else (results,)

        self._out, self._mode, self._p = arguments["out"], arguments["mode"], arguments["p"]
        self._lengths = lengths if arguments["use_sequence_length"] in (None, True) else None
        self._clip = [arguments[f"lstm_state_clip_{name}"] for name in ("min", "max", "nan")]
        self._projects = arguments["projection_size"] is not None
        self._sides = 2 if arguments["bidirectional"] else 1
        self._count, _, self._width = described["state"].shape
        self._size = described.get("state_cell", described["state"]).shape[2]
        is_training = call.flag(arguments["training"], "training")
        drops = is_training and bool(self._p) and self._count > self._sides
        self._rng = to_generator(arguments["rng"], "rnn") if drops else None
        self._keys: dict[int, int | None] = {}  # By the first direction that reads the mask.
        self._traces: list[Trace] = []

    def forward(self, keep: bool) -> Any:
        """Return the results. With `keep`, `backward` can follow."""
        call, (first, *others) = self._call, self._results
        states: list[Array] = []
        y = call.result(first.shape, call.dtype, self._out, lambda: self._run(keep, states))
        if not others:
            return y
        if call.is_described:
            return y, *(Described(each.shape, call.dtype) for each in others)
        return y, *(as_floats(each, call.dtype) for each in states)

    def _run(self, keep: bool, states: list[Array]) -> Array:
        x: Array = self._arrays["data"]
        first_states = self._arrays["state"], self._arrays.get("state_cell")
        states += [np.empty_like(each) for each in first_states if each is not None]
        parts = self._split(self._arrays["parameters"])
        for first in range(0, self._count, self._sides):
            if first and self._rng:
                self._keys[first] = draw_key("always", self._rng, True)
                x = drop(x, self._p, None, self._keys[first], x)
            sides = []
            for at in range(first, first + self._sides):
                own = parts[at]
                y, *rest = _layer(
                    x, own.input_weight, own.state_weight, own.bias, *_row(first_states, at),
                    self._lengths, self._mode, at > first, None, own.projection, *self._clip, keep,
                )  # fmt: skip
                sides.append(y)
                for state, last in zip(states, rest, strict=False):
                    state[at] = last[0]
                if keep:
                    self._traces.append(Trace(x, *rest[-2:]))
            x = np.concatenate(sides, 2) if len(sides) > 1 else sides[0]
        return x

    @np.errstate(all="ignore")
    def backward(self, grad: Array, result: int = 0, *, wanted: Wanted) -> dict[str, Array]:
        """Return the wanted gradients, given that of the result with this number."""
        arrays = self._arrays
        of_results: list[Array | None] = [None] * 3
        of_results[result] = grad = as_floats(grad, arrays["data"].dtype)
        if result:
            grad = np.zeros(self._results[0].shape, grad.dtype)
        found = {name: np.empty_like(arrays[name]) for name in wanted - {"data"}}
        parts = self._split(arrays["parameters"])
        of_parts = self._split(found["parameters"]) if "parameters" in wanted else None
        for first in reversed(range(0, self._count, self._sides)):
            of_inputs = []
            for at, of_y in enumerate(np.split(grad, self._sides, 2), first):
                own, (x, kept, old_states) = parts[at], self._traces[at]
                of_sums, *of_states = _gradient(
                    of_y, *_row(of_results[1:], at), kept, old_states, own.state_weight,
                    own.projection, self._lengths, self._mode, at > first, *self._clip, None,
                )  # fmt: skip
                for name, of_state in zip(("state", "state_cell"), of_states, strict=False):
                    if name in wanted:
                        found[name][at] = of_state[0]
                if of_parts:
                    self._fill_gradients(of_parts[at], _rows(of_sums), self._traces[at])
                if first or "data" in wanted:
                    of_gates = _rows(of_sums)[:, : len(own.input_weight)]
                    of_inputs.append(batch_dot(of_gates, own.input_weight).reshape(x.shape))
            if of_inputs:
                grad = sum(of_inputs[1:], of_inputs[0])
            if first in self._keys:
                grad = drop(grad, self._p, None, self._keys[first], grad)
        return found | {"data": grad}

    def _fill_gradients(self, of_own: Parts, of_sums: Array, trace: Trace) -> None:
        """The rows of `of_sums` are laid out as native/ops/recurrent/kernels/recurrence.h says."""
        x, size, outputs = trace.x, self._size, len(of_own.input_weight)
        if self._lengths is not None:  # The padding may hold NaN, which a zero would not cancel.
            is_running = np.arange(len(x))[:, None] < self._lengths
            x = np.where(is_running[..., None], x, 0)
        old_states, totals = _rows(trace.old_states), of_sums.sum(0, np.float64)
        batch_dot(of_sums[:, :outputs], _rows(x), True, out=of_own.input_weight)
        of_own.bias.reshape(2, outputs)[:] = totals[:outputs]
        # Only a GRU's candidate treats the two products differently.
        shared = 2 * size if self._mode == "gru" else outputs
        batch_dot(of_sums[:, :shared], old_states, True, out=of_own.state_weight[:shared])
        if self._mode == "gru":
            batch_dot(of_sums[:, outputs:], old_states, True, out=of_own.state_weight[shared:])
            of_own.bias[-size:] = totals[outputs:]
        if self._projects:
            unprojected = _rows(trace.kept)[:, -size:]
            batch_dot(of_sums[:, outputs:], unprojected, True, out=of_own.projection)

    def _split(self, flat: Array) -> list[Parts]:
        outputs, width, taken = _GATES[self._mode] * self._size, self._width, 0

        def take(shape: Shape) -> Array:
            nonlocal taken
            taken += math.prod(shape)
            return flat[taken - math.prod(shape) : taken].reshape(shape)

        parts = []
        for at, bias in enumerate(flat[-2 * outputs * self._count :].reshape(self._count, -1)):
            inputs = self._arrays["data"].shape[2] if at < self._sides else self._sides * width
            weights = take((outputs, inputs)), take((outputs, width))
            projection = take((width, self._size)) if self._projects else None
            parts.append(Parts(*weights, projection, bias))
        return parts


def _row(states: Sequence[Array | None], at: int) -> list[Array | None]:
    return [None if each is None else each[at : at + 1] for each in states]


def _rows(steps: Array) -> Array:
    return steps.reshape(steps.shape[0] * steps.shape[1], steps.shape[2])
