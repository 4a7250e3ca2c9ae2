"""Models whose results depend on a rounding or an overflow, which no pass may take away."""

import numpy as np
import pytest
from helpers import normal
from onnx_models import assert_matches_onnxruntime, model

LAYERS = {"MatMul": ((3, 8), (8, 8)), "Conv": ((1, 8, 4, 4), (8, 8, 1, 1))}


def check(op, nodes, data_scale=1, weight_scale=1, **numbers):
    x, w = (normal(*shape) for shape in LAYERS[op])
    constants = {name: np.float32(number) for name, number in numbers.items()}
    text = f"(float{list(x.shape)} x) => (y) {{ {nodes} }}"
    content = model(text, w=w * np.float32(weight_scale), **constants)
    assert_matches_onnxruntime(content, {"x": x * np.float32(data_scale)})


@pytest.mark.parametrize("op", LAYERS)
def test_a_shift_that_rounds_to_integers_stays(op):
    check(op, f"p = {op}(x, w) q = Add(p, c) y = Sub(q, c)", c=1.5 * 2**23)


@pytest.mark.parametrize("op", LAYERS)
@pytest.mark.parametrize(
    ("nodes", "scale"),
    [
        ("p = {}(x, w) y = Mul(p, c)", 1e30),
        ("p = Mul(x, c) y = {}(p, w)", 1e30),
        ("p = {}(x, w) q = Mul(p, c) r = Mul(q, c) y = Mul(r, c)", 1e10),
        ("p = Mul(x, c) q = Mul(p, c) r = Mul(q, c) y = {}(r, w)", 1e10),
    ],
)
def test_a_scale_that_would_overflow_the_weight_stays(op, nodes, scale):
    check(op, nodes.format(op), data_scale=1e-30, weight_scale=1e10, c=scale)


@pytest.mark.parametrize(
    "nodes",
    [
        "h = Cast<to=10>(x) y = IsInf(h)",
        "h = CastLike(x, tenth) y = Cast<to=1>(h)",
        "h = Cast<to=10>(x) y = Clip(h, tenth)",
        'h = Cast<to=10>(x) y = Clip(h, "", tenth)',
    ],
)
def test_nodes_that_depend_on_the_range_or_the_digits_of_float16(nodes):
    content = model(f"(float[n] x) => (y) {{ {nodes} }}", tenth=np.float16(0.1))
    assert_matches_onnxruntime(content, {"x": np.float32([0.1, 1.0001, 1e6, -1e6])})
