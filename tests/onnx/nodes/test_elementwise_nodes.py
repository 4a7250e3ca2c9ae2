"""What onnx's own tests leave out of the elementwise, cast and random nodes."""

import ml_dtypes
import numpy as np
import pytest
from onnx_models import assert_matches_onnxruntime, model, session

from opsmith.onnx._nodes.activations import activation
from opsmith.onnx._nodes.casts import cast

INTEGERS = {"a": np.array([7, -7, 2, -1, -1, 1, 0]), "b": np.array([-2, 2, 5, -3, -4, -5, 3])}


def of_integers(op):
    return model(f"(int64[n] a, int64[n] b) => (y) {{ y = {op}(a, b) }}")


@pytest.mark.parametrize("op", ["Div", "Mod", "Mod<fmod=1>", "Pow"])
def test_integers_of_either_sign(op):
    assert_matches_onnxruntime(of_integers(op), INTEGERS)


@pytest.mark.parametrize(("op", "a", "b"), [("Div", 1, 0), ("Mod", 1, 0), ("Pow", 0, -1)])
def test_integer_division_by_zero_is_an_error(op, a, b):
    with pytest.raises(ValueError, match=f"{op}.*division by zero"):
        session(of_integers(op)).run(None, {"a": np.array([a]), "b": np.array([b])})


@pytest.mark.parametrize(("opset", "call"), [(7, "Clip<max=1.0>(x)"), (13, "Clip(x, , one)")])
def test_a_missing_bound_of_clip_is_finite(opset, call):
    content = model(f"(float[n] x) => (y) {{ y = {call} }}", opset, one=np.float32(1))
    x = np.array([-np.inf, -2, 2, np.inf], "f")
    assert session(content).run(None, {"x": x})[0].tolist() == [np.finfo("f").min, -2, 1, 1]


def test_casts_of_halves_round_as_numpy_does():
    halves = np.arange(2**16, dtype="u2").view("e").reshape(256, 256).T
    with np.errstate(all="ignore"):
        singles = halves.astype("f") * np.float32(1.0003)
        for x, dtype in ((halves, np.dtype("f")), (singles, np.dtype("e"))):
            np.testing.assert_array_equal(cast(x, dtype), x.astype(dtype), strict=True)


def test_an_activation_keeps_the_memory_order():
    x = np.linspace(-2, 2, 120).reshape(2, 3, 4, 5).transpose(0, 3, 1, 2)
    y = activation(x, kind="tanh")
    assert y.strides == x.strides
    np.testing.assert_allclose(y, np.tanh(x), rtol=1e-14)


@pytest.mark.parametrize(
    ("source", "to", "x"),
    [
        ("float", 8, np.array([0.1, -3, 1e20, np.nan, np.inf, -np.inf], "f")),
        ("int64", 8, np.array([0, -(2**62)])),
        ("string", 1, np.array(["1e-5", "+INF", "-inf", "NaN", "3"], object)),
        ("string", 7, np.array(["-3", "100.5", str(2**62 + 1)], object)),
    ],
)
def test_casts_of_strings(source, to, x):
    assert_matches_onnxruntime(
        model(f"({source}[n] x) => (y) {{ y = Cast<to={to}>(x) }}"), {"x": x}
    )


@pytest.mark.parametrize(
    ("saturate", "mode", "wanted"),
    [
        (True, "up", [2, 2, 2.0**127]),
        (True, "down", [1, 1, 2.0**127]),
        (False, "nearest", [1, 2, np.nan]),
    ],
)
def test_casts_to_powers_of_two(saturate, mode, wanted):
    powers = cast(np.array([1.2, 1.5, 1e300]), np.dtype(ml_dtypes.float8_e8m0fnu), saturate, mode)
    np.testing.assert_array_equal(powers.astype("f"), wanted)


@pytest.mark.parametrize(
    ("call", "dtype", "mean", "deviation"),
    [
        ("RandomNormal<shape=[4, 5000], mean=2.0, scale=3.0{}>()", "f", 2, 3),
        ("RandomNormalLike<dtype=11{}>(x)", "d", 0, 1),
        ("RandomUniform<shape=[4, 5000], dtype=10{}>()", "e", 0.5, 12**-0.5),
        ("RandomUniformLike<low=-1.0, high=5.0{}>(x)", "f", 2, 3**0.5),
        ("Bernoulli<dtype=9{}>(x)", "?", 0.2, 0.4),
        ("Multinomial<sample_size=5000{}>(logits)", "i", 0.4, 0.8),
    ],
)
def test_random_nodes(call, dtype, mean, deviation):
    def draws(seed):
        logits = np.tile(np.array([np.log(4), -np.inf, 0], "f"), (4, 1))
        text = f"(float[4, 5000] x) => (y) {{ y = {call.format(seed)} }}"
        made = session(model(text, logits=logits))
        return [made.run(None, {"x": np.full((4, 5000), 0.2, "f")})[0] for _ in range(2)]

    first, second = draws(", seed=1.5")
    assert (first.shape, first.dtype) == ((4, 5000), dtype)
    assert first.astype("d").mean() == pytest.approx(mean, abs=0.03 * deviation)
    assert first.astype("d").std() == pytest.approx(deviation, rel=0.03)
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(draws(", seed=1.5"), [first, second])
    assert not np.array_equal(draws("")[0], draws("")[0])
