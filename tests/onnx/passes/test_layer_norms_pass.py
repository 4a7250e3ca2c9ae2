"""Spelt-out layer norms and RMS norms become one step, and near misses do not."""

import numpy as np
import pytest
from onnx_layers import checked_steps, floats

CONSTANTS = {name: np.float32(x) for name, x in {"one": 1, "two": 2, "eps": 0.01}.items()}
SQUARES = ["s = Pow(c, two)", "s = Mul(c, c)"]
QUOTIENTS = [
    "n = Div(c, d)",
    "r = Reciprocal(d) n = Mul(r, c)",
    "r = Div(one, d) n = Mul(c, r)",
]
AFFINE = "g = Mul(gamma, n) y = Add(g, beta)"


def mean(name, of, axes):
    return f"{name} = ReduceMean <axes = {axes}> ({of})"


def norm(is_centred=True, axes=(-1,), square=SQUARES[0], quotient=QUOTIENTS[0], x="x"):
    centre = f"{mean('m', x, list(axes))} c = Sub({x}, m)" if is_centred else f"c = Identity({x})"
    return f"{centre} {square} {mean('v', 's', list(axes))} e = Add(v, eps) d = Sqrt(e) {quotient}"


def kinds(body, gamma=(6,), beta=(6,), outputs="y", dtype="f", **keywords):
    weights = {"gamma": floats(*gamma).astype(dtype), "beta": floats(*beta, seed=1).astype(dtype)}
    feed = {"x": (floats(2, 6, 6, 6) + 1).astype(dtype)}
    return checked_steps(body, feed, outputs, **{"opset": 17} | CONSTANTS | weights | keywords)


@pytest.mark.parametrize("square", SQUARES)
@pytest.mark.parametrize("quotient", QUOTIENTS)
@pytest.mark.parametrize("ending", [AFFINE, "y = Mul(n, gamma)", "y = Identity(n)"])
def test_spellings(square, quotient, ending):
    for is_centred, op in [(True, "opsmith.LayerNorm"), (False, "opsmith.RMSNorm")]:
        assert kinds(f"{norm(is_centred, square=square, quotient=quotient)} {ending}") == [op]


@pytest.mark.parametrize("is_centred", [True, False])
@pytest.mark.parametrize(
    ("axes", "gamma", "beta"),
    [
        ([1], (6, 1, 1), (1, 6, 1, 1)),
        ([1], (6,), (6, 1, 1)),
        ([3, 2], (6, 6), (6,)),
        ([1, -2], (6, 6, 1), (6, 6, 1)),
        ([3], (), (3, 1, 1, 1, 6)),
    ],
)
def test_any_axes_and_any_parameters(is_centred, axes, gamma, beta):
    assert len(kinds(f"{norm(is_centred, axes)} {AFFINE}", gamma, beta)) == 1


def test_a_slope_and_an_intercept():
    line = """r = Reciprocal(d) k = Mul(r, gamma) a = Mul(x, k)
        b = Mul(m, k) i = Sub(beta, b) y = Add(a, i)"""
    assert kinds(norm(quotient=line)) == ["opsmith.LayerNorm"]


def test_a_channels_last_image():
    body = f"t = Transpose <perm = [0, 3, 1, 2]> (x) {norm(axes=[1], x='t')} {AFFINE}"
    assert kinds(body, (6, 1, 1), (6, 1, 1)) == ["Transpose", "opsmith.LayerNorm"]


def test_axes_that_are_an_input():
    body = f"{norm()} {AFFINE}".replace("<axes = [-1]> (x)", "(x, last)")
    body = body.replace("<axes = [-1]> (s)", "(s, last)")
    assert kinds(body, opset=18, last=[-1]) == ["opsmith.LayerNorm"]


def test_halves_that_are_widened_around_it():
    body = f"w = Cast <to = 1> (x) {norm(False, x='w')} h = Cast <to = 10> (n) y = Mul(gamma, h)"
    assert kinds(body, dtype="e", tolerance=2e-3) == ["Cast", "opsmith.RMSNorm", "Cast"]


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        (norm(axes=[1, 3]), "n"),
        (norm().replace("[-1]> (s)", "[-2]> (s)"), "n"),
        (norm().replace("Sub(x, m)", "Sub(m, x)"), "n"),
        (norm(square="s = Abs(c)"), "n"),
        (norm(), "n, d"),
    ],
)
def test_near_misses(body, outputs):
    assert "opsmith.LayerNorm" not in kinds(body, outputs=outputs)
