"""Recurrent layers."""

import numpy as np
from helpers import normal

GATES = {"lstm": 4, "gru": 3, "rnn_tanh": 1, "rnn_relu": 1}


def shapes_of_parts(mode, features, size, width, layers, sides, projects):
    """Return the shapes in the flat parameters, in order, by PyTorch's names."""
    weights, biases, outputs = {}, {}, GATES[mode] * size
    for layer in range(layers):
        for suffix in (f"_l{layer}", f"_l{layer}_reverse")[:sides]:
            weights[f"weight_ih{suffix}"] = outputs, sides * width if layer else features
            weights[f"weight_hh{suffix}"] = outputs, width
            if projects:
                weights[f"weight_hr{suffix}"] = width, size
            biases |= dict.fromkeys((f"bias_ih{suffix}", f"bias_hh{suffix}"), (outputs,))
    return weights | biases


def parts_of(parameters, shapes):
    pieces = np.split(parameters, np.cumsum([np.prod(shape) for shape in shapes.values()])[:-1])
    return {name: each.reshape(shapes[name]) for name, each in zip(shapes, pieces, strict=True)}


def operands(data, mode, size, layers=1, sides=1, projection_size=None, draw=None):
    """Return the arrays of a call on this data, with weights that keep errors from growing."""
    draw = draw or (lambda *shape: normal(*shape, dtype=data.dtype, seed=1))
    (_, batch, features), width = data.shape, projection_size or size
    shapes = shapes_of_parts(mode, features, size, width, layers, sides, projection_size)
    count = sum(int(np.prod(shape)) for shape in shapes.values())
    arrays = {"data": data, "parameters": draw(count) / (features + 2 * size) ** 0.5}
    arrays["state"] = draw(layers * sides, batch, width) / 2
    if mode == "lstm":
        arrays["state_cell"] = draw(layers * sides, batch, size)[..., ::-1].copy()
    return arrays


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


def _step(mode, x, hidden, cell, part, clip):
    of_x = x @ part("weight_ih").T + part("bias_ih")
    of_h = hidden @ part("weight_hh").T + part("bias_hh")
    if mode == "lstm":
        i, f, g, o = np.split(of_x + of_h, 4, -1)
        cell = clip(_sigmoid(f) * cell + _sigmoid(i) * np.tanh(g))
        hidden = _sigmoid(o) * np.tanh(cell)
        return hidden if part("weight_hr") is None else hidden @ part("weight_hr").T, cell
    if mode == "gru":
        (xr, xz, xn), (hr, hz, hn) = np.split(of_x, 3, -1), np.split(of_h, 3, -1)
        z = _sigmoid(xz + hz)
        return (1 - z) * np.tanh(xn + _sigmoid(xr + hr) * hn) + z * hidden, cell
    return np.tanh(of_x + of_h) if mode == "rnn_tanh" else np.maximum(of_x + of_h, 0), cell


@np.errstate(all="ignore")
def rnn(data, parameters, state, state_cell=None, sequence_length=None, *, mode, **options):
    x, flat, hidden = (np.array(each, np.float64) for each in (data, parameters, state))
    cells = np.array(hidden if state_cell is None else state_cell, np.float64)
    (steps, batch, features), sides = x.shape, 1 + options.get("bidirectional", False)
    layers, size, width = len(hidden) // sides, cells.shape[2], hidden.shape[2]
    projects = options.get("projection_size")
    parts = parts_of(flat, shapes_of_parts(mode, features, size, width, layers, sides, projects))
    lengths = np.full(batch, steps) if sequence_length is None else np.asarray(sequence_length)
    low = options.get("lstm_state_clip_min", -np.inf)
    high = options.get("lstm_state_clip_max", np.inf)

    def clip(cell):
        raised = (np.fmax if options.get("lstm_state_clip_nan") else np.maximum)(cell, low)
        return np.minimum(raised, high)

    for layer in range(layers):
        y = np.zeros((steps, batch, sides, width))
        for side, suffix in enumerate((f"_l{layer}", f"_l{layer}_reverse")[:sides]):
            at = layer * sides + side

            def part(name, suffix=suffix):
                return parts.get(name + suffix)

            for step in range(steps):
                (rows,) = np.nonzero(step < lengths)
                times = lengths[rows].astype(int) - 1 - step if side else step
                new = _step(mode, x[times, rows], hidden[at, rows], cells[at, rows], part, clip)
                hidden[at, rows], cells[at, rows] = new
                y[times, rows, side] = new[0]
        x = y.reshape(steps, batch, sides * width)
    return (x, hidden, cells)[: 2 + (mode == "lstm")] if options.get("state_outputs") else x


# The gates are bounded, and so is the error that a step hands on.
TOLERANCES = {"rnn": lambda want, args, options: 32 * (1 + np.abs(want))}


def samples(*shape):
    data = normal(*shape).reshape(-1, *shape[2:])
    return [("rnn", operands(data, "lstm", shape[-1]), {"mode": "lstm"})]


def differentiable(x, draw, rng):
    arrays = operands(x.reshape(-1, *x.shape[2:]), "lstm", 3, sides=2, draw=draw)
    return [("rnn", arrays, {"mode": "lstm", "bidirectional": True})]


_DATA, _LENGTHS = normal(5, 7, 6), np.array([5, 1, 0, 2, 3, 4, 5])
_PROJECTED = {"mode": "lstm", "state_size": 4, "projection_size": 3, "sequence_length": _LENGTHS}
_DROPPING = {"mode": "gru", "num_layers": 2, "p": 0.5, "rng": 0, "training": True}
SUBJECTS = [
    ("rnn", operands(_DATA, "lstm", 4, projection_size=3) | _PROJECTED),
    ("rnn", operands(_DATA, "gru", 3, layers=2) | _DROPPING),
]
PACKED_EXTRAS = {
    "npx.rnn": {
        **{"input_weight": normal(16, 6), "state_weight": normal(16, 3), "bias": normal(32)},
        **{"projection": normal(3, 4), "hidden": normal(1, 7, 3), "memory": normal(1, 7, 4)},
        **{"kept": normal(5, 7, 24), "old_states": normal(5, 7, 3), "lengths": _LENGTHS},
        **{"cell": "lstm", "reverse": True, "keep": True},
    }
}
NEEDS_FIRST_SIZE = ("rnn",)  # It is the steps.
