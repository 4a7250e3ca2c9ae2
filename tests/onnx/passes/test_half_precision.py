"""A float16 model computes in float32, and keeps its weights and its interface in 16 bits."""

import numpy as np
from helpers import assert_same, normal
from onnx_models import Level, assert_matches_onnxruntime, model, session, steps

from opsmith import Weight

HALF = """(float16[n, 16] x) => (y) {
    p = Gemm<alpha=0.5>(x, w, b) g = Gelu(p) q = MatMul(g, u) s = Add(q, x)
    y = LayerNormalization(s, b, b) }"""


def test_a_float16_model_runs_in_float32_on_16_bit_weights():
    w, u = normal(2, 16, 16).astype("e")
    content = model(HALF, w=w, u=u, b=normal(16).astype("e"))
    made = assert_matches_onnxruntime(content, {"x": normal(3, 16).astype("e")}, tolerance=4e-3)
    weights = [each for each in made._program._rest if isinstance(each, Weight)]
    assert [(each.format, each.dtype) for each in weights] == [("float16", np.float32)] * 2
    assert steps(made).count("Cast") <= 2


def test_values_between_float16_nodes_are_not_rounded():
    content = model("(float16[1] x) => (y) { s = Mul(x, x) t = Transpose(s) y = Div(t, x) }")
    feed = {"x": np.array([1000], "e")}
    assert_same(session(content).run(None, feed)[0], feed["x"])
    assert np.isinf(session(content, Level.ORT_DISABLE_ALL).run(None, feed)[0])


def test_casts_that_are_there_to_round_stay():
    content = model("(float[9] x) => (y) { h = Cast<to=10>(x) y = Cast<to=1>(h) }")
    x = normal(9)
    assert_same(session(content).run(None, {"x": x})[0], x.astype("e").astype("f"))


def test_subgraphs_and_sequences_still_get_float16():
    body = """(float16[4] x, bool c) => (y, z) {
        n = Neg(x) list = SequenceConstruct(n, x) z = ConcatFromSequence<axis=0>(list)
        r = If(c) <then_branch = a () => (float16[4] p) { p = Add(n, x) },
                   else_branch = b () => (float16[4] q) { q = Mul(n, x) }>
        y = Sub(r, n) }"""
    feeds = [{"x": normal(4).astype("e"), "c": np.array(c)} for c in (True, False)]
    assert_matches_onnxruntime(model(body), *feeds, tolerance=2e-3)
