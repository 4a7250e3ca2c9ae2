"""Each weight is prepared once, in the smallest format that is exact or in the one asked for."""

import numpy as np
import pytest
from helpers import assert_same, normal
from onnx_models import Level, assert_matches_onnxruntime, model, session, steps

from opsmith import Weight, npx, prepare
from opsmith._core.weights import prepare_dense

LAYER = "(float[n, 256] x) => (y) { y = MatMul(x, w) }"
TIED = "(int64[n] i) => (y) { e = Gather(table, i) y = MatMul(e, w) }"
TOKENS = {"i": np.array([3, -1, 70])}


def held(made):
    """Return the distinct weights and matrices that a session holds."""
    matrices = [each for each in made._program._rest if getattr(each, "ndim", 0) == 2]
    return list({id(each): each for each in matrices}.values())


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("shape", [(3, 5), (8, 1), (70, 300), (200, 33)], ids=str)
@pytest.mark.parametrize("layout", [np.array, np.asfortranarray, lambda w: w[::-1]])
def test_packing_directly_gives_the_same_weight(shape, layout):
    matrix, x = normal(*shape).copy(), normal(5, shape[1])
    matrix[1, 0], matrix[2, -1] = -1e-40, np.inf
    direct, usual = prepare_dense(layout(matrix)), prepare(layout(matrix))
    assert np.asarray(direct).tobytes() == np.asarray(usual).tobytes()
    assert_same(npx.fully_connected(x, direct), npx.fully_connected(x, usual))
    assert direct.nbytes == usual.nbytes


@pytest.mark.parametrize("name", ["float16", "bfloat16", "int8", "int4", "float32"])
def test_the_session_chooses_the_format(name):
    w, x = normal(256, 20), normal(3, 256)
    made = session(model(LAYER, w=w), weights=name)
    assert [each.format for each in held(made)] == [name]
    assert_same(made.run(None, {"x": x})[0], npx.fully_connected(x, prepare(w.T, name)))


def test_float64_layers_keep_their_precision():
    w, x = normal(256, 20, dtype="float64"), normal(3, 256, dtype="float64")
    made = session(model(LAYER.replace("float", "double"), w=w), weights="int8")
    np.testing.assert_allclose(made.run(None, {"x": x})[0], x @ w, atol=1e-12, strict=True)


@pytest.mark.parametrize("name", ["float16", "bfloat16"])
@pytest.mark.parametrize("last", [0.5, 0.1, 2.0**-30 + 2.0**-40])
def test_values_that_fit_16_bits_are_stored_so(name, last):
    w, x = np.asarray(prepare(normal(256, 600), name)), normal(3, 256)
    w[-1, -1] = last
    made = session(model(LAYER, w=w))
    assert held(made)[0].format == (name if last == 0.5 else "float32")
    assert_same(made.run(None, {"x": x})[0], npx.fully_connected(x, prepare(w.T)))


@pytest.mark.parametrize("dtype", ["float32", "float16"])
@pytest.mark.parametrize("is_tied", [True, False])
def test_a_table_that_is_stored_twice_is_held_once(is_tied, dtype):
    table = normal(3000, 32).astype(dtype)
    w = table.T.copy()
    w[-1, -1] += not is_tied
    tolerance = 2e-3 if dtype == "float16" else 1e-5
    made = assert_matches_onnxruntime(model(TIED, table=table, w=w), TOKENS, tolerance=tolerance)
    assert len(held(made)) == (1 if is_tied else 2)


def test_a_table_is_not_quantised_with_its_layer():
    table = normal(100, 32)
    made = session(model(TIED, table=table, w=table.T), weights="int4")
    assert {type(each) for each in held(made)} == {np.ndarray, Weight}


HALF = """(float16[n, 16] x) => (y) {
    p = Gemm<alpha=0.5>(x, w, b) g = Gelu(p) q = MatMul(g, u) s = Add(q, x)
    y = LayerNormalization(s, b, b) }"""


def test_a_float16_model_runs_in_float32_on_16_bit_weights():
    w, u = normal(2, 16, 16).astype("e")
    content = model(HALF, w=w, u=u, b=normal(16).astype("e"))
    made = assert_matches_onnxruntime(content, {"x": normal(3, 16).astype("e")}, tolerance=4e-3)
    assert [(each.format, each.dtype) for each in held(made)] == [("float16", np.float32)] * 2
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
