"""A layer takes the residual and the activation that follow it."""

import pytest
from helpers import normal
from onnx_models import assert_matches_onnxruntime, model, steps

DENSE = "opsmith.Dense"


def checked_steps(body, *shapes_of_r, outputs="y", declared="n, 8"):
    w, u = normal(2, 8, 8)
    content = model(f"(float[n, 8] x, float[{declared}] r) => ({outputs}) {{ {body} }}", w=w, u=u)
    feeds = [{"x": normal(3, 8), "r": normal(*shape, seed=1)} for shape in shapes_of_r or [(3, 8)]]
    return steps(assert_matches_onnxruntime(content, *feeds))


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("p = MatMul(x, w) y = Gelu(p)", 1),
        ("p = MatMul(x, w) s = Add(r, p) y = Relu(s)", 1),
        ("p = MatMul(x, w) y = Sum(p, x)", 1),
        ("p = MatMul(x, w) q = MatMul(r, u) s = Add(p, q) y = Tanh(s)", 2),
        ("p = MatMul(x, w) q = MatMul(p, u) y = Add(p, q)", 2),
        ("p = MatMul(x, w) a = Relu(p) q = MatMul(r, u) y = Add(q, a)", 2),
        ("p = MatMul(x, w) s = Add(p, r) q = MatMul(r, u) y = Add(s, q)", 2),
    ],
)
def test_only_layers_are_left(body, count):
    assert checked_steps(body) == [DENSE] * count


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        ("p = MatMul(x, w) a = Relu(p) y = Add(a, r)", "y"),
        ("p = MatMul(x, w) s = Add(p, r) y = Add(s, x)", "y"),
        ("p = MatMul(x, w) a = Tanh(p) y = Sigmoid(a)", "y"),
        ("p = MatMul(x, w) y = Add(p, p)", "y"),
        ("p = MatMul(x, w) y = Relu(p)", "y, p"),
    ],
)
def test_what_an_epilogue_cannot_do_stays(body, outputs):
    assert len(checked_steps(body, outputs=outputs)) == 2


def test_a_residual_may_turn_out_to_broadcast():
    body = "p = MatMul(x, w) s = Add(p, r) y = Relu(s)"
    assert checked_steps(body, (3, 8), (1, 8), (3, 1), declared="i, j") == [DENSE]
    assert len(checked_steps(body, (1, 8), declared="1, 8")) == 2


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_convolutions_have_epilogues(op):
    body = f"p = {op}<pads=[1, 1, 1, 1]>(x, w) s = Add(x, p) y = Relu(s)"
    content = model(f"(float[1, 4, h, k] x) => (y) {{ {body} }}", w=normal(4, 4, 3, 3))
    assert steps(assert_matches_onnxruntime(content, {"x": normal(1, 4, 5, 6)})) == [
        f"opsmith.{op}"
    ]
