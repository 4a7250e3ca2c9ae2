"""Runs of light convolutions, which go a band of rows at a time."""

import numpy as np
import pytest
from helpers import assert_same, normal
from onnx_models import assert_matches_onnxruntime, model, session, steps

import opsmith
from opsmith.onnx._nodes import streams

WEIGHTS = {
    "stem": normal(24, 3, 3, 3, seed=1) / 4,
    "three": normal(24, 1, 3, 3, seed=2) / 3,
    "wide": normal(70, 24, 1, 1, seed=3) / 4,
    "five": normal(70, 1, 5, 5, seed=4) / 5,
    "narrow": normal(13, 70, 1, 1, seed=5) / 8,
    "bias": normal(70, seed=6),
    "scale": 0.5 + abs(normal(70, 1, 1, seed=7)),
    "shift": np.float32(0.7),
    "zero": np.float32(0),
}
LAYERS = """
    a = Conv<strides = [2, 1], pads = [0, 1, 2, 1]>(x, stem) b = Tanh(a)
    c = Conv<group = 24, pads = [1, 1, 1, 1]>(b, three) d = Relu(c)
    e = Conv(d, wide, bias) f = HardSwish(e) g = Mul(f, scale) h = Add(g, shift)
    i = Conv<group = 70, strides = [2, 2], pads = [2, 1, 4, 2]>(h, five, bias)
    j = Conv<strides = [3, 1]>(i, narrow)
"""
STREAM = ["opsmith.ConvStream"]


def network(nodes=f"{LAYERS} y = Sigmoid(j)", inputs="", outputs="y", shape="?, 3, ?, ?"):
    return model(f"(float[{shape}] x{inputs}) => ({outputs}) {{ {nodes} }}", **WEIGHTS)


@pytest.fixture
def declined(monkeypatch):
    """The shapes of the data that was left to the layers."""
    shapes, packed = [], streams._stream

    def recording(data, *rest):
        try:
            return packed(data, *rest)
        except ValueError:
            shapes.append(data.shape)
            raise

    monkeypatch.setattr(streams, "_stream", recording)
    return shapes


def test_bands_join_up(every_target, declined):
    feeds = [{"x": normal(*shape)} for shape in [(1, 3, 99, 170), (3, 3, 30, 11), (1, 3, 1, 40)]]
    assert steps(assert_matches_onnxruntime(network(), *feeds)) == STREAM
    assert not declined


def test_the_threads_change_no_bit():
    made, feed, results = session(network()), {"x": normal(1, 3, 150, 120)}, []
    for threads in (1, 2, 3, 7):
        opsmith.set_num_threads(threads)
        results += made.run(None, feed)
        assert_same(results[-1], results[0])


def test_what_does_not_suit_a_stream_runs_layer_by_layer(declined):
    content = network(f"{LAYERS} y = Add(j, r)", ", float[?, ?, ?, ?] r")
    shapes = [((20, 20), (1, 13, 2, 10)), ((20, 20), (1, 1, 1, 10)), ((20, 4), (1, 13, 2, 2))]
    feeds = [{"x": normal(1, 3, *sizes), "r": normal(*added)} for sizes, added in shapes]
    made = assert_matches_onnxruntime(content, *feeds)
    assert steps(made) == STREAM
    assert declined == [(1, 20, 20, 3), (1, 20, 4, 3)]


@pytest.mark.parametrize(
    ("content", "count"),
    [
        (network(f"{LAYERS} y = Relu(j)", outputs="y, d"), 2),
        (network(f"{LAYERS} y = Relu(j)".replace("f, scale", "f, zero")), 2),
        (network(f"{LAYERS} y = Relu(j)".replace("24, pads", "24, dilations = [2, 2], pads")), 1),
        (network(shape="1, 3, 20, 20"), 0),
    ],
    ids=["read twice", "scaled to nothing", "dilated", "small"],
)
def test_where_streams_end(content, count):
    made = assert_matches_onnxruntime(content, {"x": normal(1, 3, 20, 20)})
    assert steps(made).count(STREAM[0]) == count
