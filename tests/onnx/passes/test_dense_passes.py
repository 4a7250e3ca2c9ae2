"""Dense layers: making them, folding constants into them, and joining siblings."""

import numpy as np
import pytest
from helpers import normal, positive
from onnx_models import assert_matches_onnxruntime, model, session, steps

DENSE = "opsmith.Dense"
WEIGHTS = {
    **dict(zip(["w", "u", "v"], normal(3, 12, 10), strict=True)),
    "wt": normal(10, 12),
    "b": normal(10),
    "s": positive(10),
    "row": normal(1, 10),
    "deep": normal(1, 1, 10),
    "column": normal(3, 1),
    "half": np.float32(0.5),
    "zero": np.float32(0),
}


def checked_steps(body, shape=(3, 12), outputs="y", **more):
    weights = {name: each for name, each in (WEIGHTS | more).items() if f" {name}" in body}
    sizes = ", ".join([*"nm"[: len(shape) - 1], str(shape[-1])])
    content = model(f"(float[{sizes}] x) => ({outputs}) {{ {body} }}", **weights)
    return steps(assert_matches_onnxruntime(content, {"x": normal(*shape)}))


@pytest.mark.parametrize(
    "body",
    [
        "y = MatMul(x, w)",
        "y = Gemm<transB=1>(x, wt, b)",
        "y = Gemm<alpha=2.0, beta=0.5>(x, w, row)",
        "y = Gemm<beta=0.0>(x, w, b)",
        "y = com.microsoft.FusedMatMul<alpha=0.25, transB=1>(x, wt)",
        "p = MatMul(x, w) q = Add( b, p) r = Mul(q, s) y = Div(r, half)",
        "p = MatMul(x, w) q = Sub( row, p) y = Sub(q, b)",
        "p = Gemm(x, w, b) y = BatchNormalization<epsilon=0.1>(p, s, b, b, s)",
    ],
)
def test_it_becomes_one_layer(body):
    assert checked_steps(body) == [DENSE]


@pytest.mark.parametrize("shape", [(12,), (2, 3, 12), (0, 12)], ids=str)
def test_data_of_any_rank(shape):
    assert checked_steps("p = MatMul(x, w) y = Add(p, b)", shape) == [DENSE]


@pytest.mark.parametrize(
    "after", ["Mul(p, column)", "Mul(p, deep)", "Div( s, p)", "Div(p, zero)", "Mul(p, p)"]
)
def test_what_is_not_a_scale_for_each_output_stays(after):
    assert len(checked_steps(f"p = MatMul(x, w) y = {after}")) == 2


def test_a_batch_norm_over_another_axis_stays():
    body = "p = MatMul(x, w) y = BatchNormalization(p, s, b, b, s)"
    assert len(checked_steps(body, (2, 10, 12))) > 1


def test_a_gemm_that_adds_a_matrix():
    assert checked_steps("y = Gemm<beta=2.0>(x, w, column)")[0] == DENSE


def test_a_shared_weight_is_not_scaled():
    body = "p = MatMul(x, w) y = Mul(p, s) n = Neg(x) z = MatMul(n, w)"
    assert len(checked_steps(body, outputs="y, z")) == 4


def test_a_small_scale_stays_out_of_a_float16_weight():
    body = "(float[3, 12] x) => (y) { p = MatMul(x, w) y = Mul(p, s) }"
    w, x = WEIGHTS["w"], normal(3, 12)
    (got,) = session(model(body, w=w, s=np.float32(1e-9)), weights="float16").run(None, {"x": x})
    np.testing.assert_allclose(got * 1e9, x @ w, atol=1e-2)


def test_the_reshapes_around_a_gemm_go():
    body = """r = Reshape(x, flat) p = Gemm(r, w, b) lead = Shape<end=2>(x)
              shape = Concat<axis=0>(lead, width) y = Reshape(p, shape)"""
    sizes = {"flat": np.array([-1, 12]), "width": np.array([10])}
    assert checked_steps(body, (2, 3, 12), **sizes) == [DENSE]


def test_a_reshape_to_another_shape_stays():
    body = "r = Reshape(x, flat) p = Gemm(r, w, b) y = Reshape(p, other)"
    sizes = {"flat": np.array([-1, 12]), "other": np.array([3, 2, 10])}
    assert "Reshape" in checked_steps(body, (2, 3, 12), **sizes)


SIBLINGS = "p = MatMul(x, w) q = Gemm(x, u, b) r = Gemm<transB=1>(x, wt)"


def test_siblings_are_one_product():
    found = checked_steps(f"{SIBLINGS} y = Concat<axis=0>(r, p, q)")
    assert found == [DENSE, "opsmith.Columns", "Concat"]


def test_siblings_with_other_activations_or_that_are_outputs_stay_apart():
    found = checked_steps(f"{SIBLINGS} g = Relu(p) y = Mul(g, q)", outputs="y, r")
    assert found.count(DENSE) == 3
