"""LSTM, GRU and RNN beside ONNX Runtime, by the packed function and by the plain loop."""

import numpy as np
import pytest
from helpers import normal
from onnx_models import assert_matches_onnxruntime, model, session

GATES = {"LSTM": 4, "GRU": 3, "RNN": 1}
STEPS, BATCH, FEATURES, SIZE = 4, 3, 5, 6


def layer(op, attributes="", direction="forward", peepholes=False, are_constant=True):
    count, outputs = 1 + (direction == "bidirectional"), GATES[op] * SIZE
    weights = {
        "w": normal(count, outputs, FEATURES),
        "r": normal(count, outputs, SIZE) / 2,
        "b": normal(count, 2 * outputs),
    }
    feed = {"x": normal(STEPS, BATCH, FEATURES), "n": np.array([4, 2, 0], "int32")}
    feed["h"], memory = normal(2, count, BATCH, SIZE)
    feed |= {"c": memory} if op == "LSTM" else {}
    feed |= {"p": normal(count, 3 * SIZE)} if peepholes else {}
    arguments = ", ".join(["x", *weights, *list(feed)[1:]])
    if not are_constant:
        feed, weights = feed | weights, {}
    inputs = ", ".join(
        f"{'int32' if name == 'n' else 'float'}[{', '.join('?' * each.ndim)}] {name}"
        for name, each in feed.items()
    )
    results = "y, last_h, last_c" if op == "LSTM" else "y, last_h"
    node = f'{op}<hidden_size={SIZE}, direction="{direction}"{attributes}>({arguments})'
    return model(f"({inputs}) => ({results}) {{ {results} = {node} }}", **weights), feed


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize("clip", ["", ", clip=1.5"])
@pytest.mark.parametrize(
    ("op", "attributes"),
    [("LSTM", ""), ("GRU", ""), ("GRU", ", linear_before_reset=1"), ("RNN", "")],
)
def test_usual_cells(op, attributes, clip, direction):
    content, feed = layer(op, attributes + clip, direction, are_constant=direction != "reverse")
    assert_matches_onnxruntime(content, feed)


@pytest.mark.parametrize(
    ("op", "attributes", "direction"),
    [
        ("LSTM", ", input_forget=1", "forward"),
        ("LSTM", ', activations=["HardSigmoid", "Softsign", "Elu"]', "forward"),
        (
            "GRU",
            ', activations=["HardSigmoid", "Tanh", "Sigmoid", "ScaledTanh"],'
            " activation_alpha=[0.3, 0.7], activation_beta=[0.4, 1.2]",
            "bidirectional",
        ),
        ("RNN", ', activations=["Relu"]', "forward"),
        ("RNN", ', activations=["Relu", "Tanh"]', "bidirectional"),
    ],
)
def test_unusual_cells(op, attributes, direction):
    assert_matches_onnxruntime(*layer(op, attributes, direction))


def test_peepholes():
    assert_matches_onnxruntime(*layer("LSTM", direction="bidirectional", peepholes=True))


def test_batch_first_is_a_transposition():
    content, feed = layer("LSTM", direction="bidirectional")
    y, *last = session(content).run(None, feed)
    turned = {name: each.swapaxes(0, 1) if each.ndim == 3 else each for name, each in feed.items()}
    got = session(layer("LSTM", ", layout=1", "bidirectional")[0]).run(None, turned)
    for ours, want in zip(got, [y.transpose(2, 0, 1, 3), *np.swapaxes(last, 1, 2)], strict=True):
        np.testing.assert_array_equal(ours, want)


@pytest.mark.parametrize("clip", ["", ", clip=1.5"])
@pytest.mark.parametrize(
    "bad",
    [{"n": np.array([5, 1, 1], "int32")}, {"h": normal(3, BATCH, SIZE)}, {"r": normal(2, 18, 5)}],
    ids=["lengths", "state", "weight"],
)
def test_bad_inputs_are_refused(clip, bad):
    content, feed = layer("GRU", clip, "bidirectional", are_constant=False)
    with pytest.raises((ValueError, IndexError), match=r"GRU.* must"):
        session(content).run(None, feed | bad)
