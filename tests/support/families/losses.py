"""The losses: their formulas, and calls for the generic tests."""

import numpy as np


def _normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype("float32")


def _log_softmax(data):
    shifted = np.asarray(data, np.float64)
    shifted = shifted - shifted.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


@np.errstate(all="ignore")
def softmax_cross_entropy(data, label, reduction="sum", ignore_index=None):
    label = np.asarray(label, np.int64)
    counts = label != ignore_index
    picked = np.take_along_axis(_log_softmax(data), np.where(counts, label, 0)[..., None], -1)
    losses = np.where(counts, -picked[..., 0], 0)
    return {"none": losses, "sum": losses.sum(), "mean": losses.sum() / counts.sum()}[reduction]


@np.errstate(all="ignore")
def ctc_loss(data, label, data_lengths=None, label_lengths=None, blank_label="first", **flags):
    scores, losses = _log_softmax(data), []
    blank, padding = (0, 0) if blank_label == "first" else (scores.shape[2] - 1, -1)
    for number, row in enumerate(np.asarray(label, np.int64).tolist()):
        length = [*row, padding].index(padding) if label_lengths is None else label_lengths[number]
        steps = len(scores) if data_lengths is None else data_lengths[number]
        length, steps = int(length), int(steps)
        states = np.full(2 * length + 1, blank)
        states[1::2] = row[:length]
        paths = np.where(np.arange(len(states)) == 0, 0, -np.inf)
        for emitted in scores[:steps, number, states]:
            skipping = np.where(states[2:] != states[:-2], paths[:-2], -np.inf)
            paths[1:] = np.logaddexp(paths[1:], paths[:-1])
            paths[2:] = np.logaddexp(paths[2:], skipping)
            paths += emitted
        losses.append(-np.logaddexp.reduce(paths[-2:]))
    return np.array(losses)


def _labels(rng, steps, batch, classes):
    """Few enough that every row can be spelt. A 0 among them ends its row."""
    return rng.integers(0, classes, (batch, steps // 2))


def samples(*shape):
    rng, speech = np.random.default_rng(0), (shape[0] * shape[1], *shape[2:])
    rows = {"label": rng.integers(0, shape[-1], shape[:-1]), "reduction": "none"}
    return [
        ("ctc_loss", {"data": _normal(*speech)}, {"label": _labels(rng, *speech)}),
        ("softmax_cross_entropy", {"data": _normal(*shape)}, rows),
    ]


def differentiable(x, draw, rng):
    speech = x.reshape(-1, *x.shape[2:])
    rows = {"data": x, "label": rng.integers(0, x.shape[-1], x.shape[:-1])}
    return [
        ("ctc_loss", {"data": speech}, {"label": _labels(rng, *speech.shape)}),
        ("softmax_cross_entropy", rows, {"reduction": "none", "ignore_index": 1}),
    ]


def _of_logarithms(want, args, options):
    return 16 * (1 + np.abs(want))


TOLERANCES = {"ctc_loss": _of_logarithms, "softmax_cross_entropy": _of_logarithms}

_SPEECH = {"data": _normal(7, 2, 5), "label": np.array([[1, 1, 3], [2, 0, 0]])}
_LENGTHS = {"data_lengths": np.array([7, 4]), "label_lengths": np.array([2, 3])}
_ROWS = {"data": _normal(2, 4, 5), "label": np.arange(8).reshape(2, 4) % 5}
SUBJECTS = [
    ("ctc_loss", _SPEECH),
    ("ctc_loss", {**_SPEECH, **_LENGTHS, "blank_label": "last"}),
    ("softmax_cross_entropy", {**_ROWS, "reduction": "none"}),
    ("softmax_cross_entropy", {**_ROWS, "reduction": "mean", "ignore_index": 1}),
]
PACKED_EXTRAS = {"npx.bias": {"grad": _normal(2, 4, 5), "axis": 1}}
NEEDS_FIRST_SIZE = ("ctc_loss", "softmax_cross_entropy")
