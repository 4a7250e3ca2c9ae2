"""What folds into a convolution, what must not, and the layout that it then runs in."""

import numpy as np
import pytest
from helpers import normal
from onnx_models import assert_matches_onnxruntime, model, session, steps

WEIGHTS = {
    "w": normal(10, 4, 3, 3, seed=1),
    "up": normal(8, 5, 2, 2, seed=2),
    "b": normal(10, seed=3),
    "positive": 1 + normal(10) ** 2,
    "of_filters": normal(1, 10, 1, 1, seed=4),
    "of_channels": normal(8, 1, 1, seed=5),
    "of_columns": normal(10, seed=6),
    "far": np.full(10, 100, "f"),
    "two": np.float32([2]),
    "large": np.float32(1e4),
    "zero": np.float32(0),
    "deep": np.ones((1, 1, 1, 1, 1), "f"),
    "spatial": np.array([0, 0, 1, 0, 0, 0, 2, 3]),
    "crop": np.array([0, 0, -1, 0, 0, 0, 2, 3]),
    "batch": np.array([1, 0, 0, 0, 0, 0, 0, 0]),
    "ends": np.array([1, 2]),
    "last": np.array([-1]),
}
CONV, PADDED = "Conv<group = 2>", "Conv<group = 2, pads = [1, 0, 1, 1]>"


def run(nodes, outputs="y", opset=21):
    content = model(f"(float[n, 8, h, w] x) => ({outputs}) {{ {nodes} }}", opset, **WEIGHTS)
    return steps(assert_matches_onnxruntime(content, {"x": normal(2, 8, 7, 12)}))


@pytest.mark.parametrize(
    "nodes",
    [
        f"c = {CONV}(x, w) y = BatchNormalization(c, b, positive, b, positive)",
        f"c = {PADDED}(x, w, b) d = Mul(two, c) e = Add(d, of_filters) y = Div(e, of_filters)",
        f"c = {CONV}(x, w, b) d = Sub(two, c) e = Sub(d, of_filters) y = Relu(e)",
        "c = ConvTranspose<group = 2, strides = [2, 2]>(x, up, b) y = Mul(c, of_filters)",
        f"m = Mul(x, of_channels) a = Add(m, of_channels) c = {CONV}(a, w, b) y = Mul(c, two)",
        f"m = Mul(x, of_channels) y = {PADDED}(m, w)",
        f"p = Pad(x, spatial) y = {PADDED}(p, w)",
        f"p = Pad(x, ends, zero, last) y = {CONV}(p, w)",
    ],
)
def test_neighbours_fold(nodes):
    assert [op.removesuffix("Transpose") for op in run(nodes)] == ["opsmith.Conv"]


def test_a_pad_of_an_early_opset_folds():
    nodes = f"p = Pad<pads = [0, 0, 1, 0, 0, 0, 2, 3]>(x) y = {CONV}(p, w)"
    assert run(nodes, opset=9) == ["opsmith.Conv"]


@pytest.mark.parametrize(
    "nodes",
    [
        f"c = {CONV}(x, w) y = Mul(c, of_columns)",
        f"c = {CONV}(x, w) y = Mul(c, deep)",
        f"c = {CONV}(x, w, far) y = Div(two, c)",
        f"c = {CONV}(x, w) m = Mul(c, two) y = Max(m, c)",
        f"a = Add(x, two) y = {PADDED}(a, w)",
        'a = Add(x, two) y = Conv<group = 2, auto_pad = "SAME_UPPER">(a, w)',
        f"a = Add(x, two) p = Pad(a, spatial) y = {CONV}(p, w)",
        f"a = Sub(x, large) y = {CONV}(a, w)",
        "a = Add(x, two) y = ConvTranspose(a, up)",
        f'p = Pad<mode = "edge">(x, spatial) y = {CONV}(p, w)',
        f"p = Pad(x, spatial, large) y = {CONV}(p, w)",
        f"p = Pad(x, crop) y = {CONV}(p, w)",
        f"p = Pad(x, batch) y = {CONV}(p, w)",
    ],
)
def test_near_misses_stay(nodes):
    assert len(run(nodes)) > 1


@pytest.mark.parametrize(("axis", "kernel"), [(2, (1, 3)), (-1, (3, 1))])
def test_a_spare_axis_goes(axis, kernel):
    pads, strides = [each // 2 for each in 2 * kernel], list(kernel)
    nodes = f"""u = Unsqueeze(x, axis) c = Conv<pads = {pads}, strides = {strides}>(u, w)
        s = Squeeze(c, axis) a = Add(s, shift) y = Relu(a)"""
    weights = {"w": normal(9, 4, *kernel), "axis": [axis], "shift": normal(9, 1)}
    content = model(f"(float[n, 4, t] x) => (y) {{ {nodes} }}", **weights)
    assert steps(assert_matches_onnxruntime(content, {"x": normal(2, 4, 11)})) == ["opsmith.Conv"]


def test_layers_that_share_a_weight_fold_apart():
    nodes = f"c = {CONV}(x, w) y = Mul(c, two) z = {PADDED}(x, w) v = {CONV}(x, w, b)"
    assert run(nodes, "y, z, v") == ["opsmith.Conv"] * 3


def test_a_residual_may_prove_to_broadcast():
    nodes = f"c = {CONV}(x, w) a = Add(c, r) y = Relu(a)"
    content = model(f"(float[?, 8, ?, ?] x, float[?, ?, ?, ?] r) => (y) {{ {nodes} }}", **WEIGHTS)
    shapes = [(1, 10, 5, 5), (1, 1, 5, 1), (3, 10, 5, 5)]
    feeds = [{"x": normal(1, 8, 7, 7), "r": normal(*shape)} for shape in shapes]
    made = assert_matches_onnxruntime(content, *feeds)
    assert steps(made) == ["opsmith.Conv"]
    with pytest.raises(ValueError, match="broadcast"):
        made.run(None, {"x": normal(1, 8, 7, 7), "r": normal(1, 10, 4, 5)})


def test_a_stretch_stays_channels_last():
    nodes = f"""c = {PADDED}(x, w) p = MaxPool<kernel_shape = [2, 2]>(c) r = Resize(p, , scales)
        n = InstanceNormalization(r, b, b) y = BatchNormalization(n, b, b, b, positive)"""
    scales = np.float32([1, 1, 2, 2])
    content = model(f"(float[1, 8, 7, 7] x) => (y) {{ {nodes} }}", scales=scales, **WEIGHTS)
    (y,) = session(content)._program(normal(1, 8, 7, 7))
    assert y.transpose(0, 2, 3, 1).flags.c_contiguous


@pytest.mark.parametrize(
    ("op", "shape", "is_last"),
    [
        ("Conv", (3, 2, 5), False),
        ("Conv", (3, 20, 5), True),
        ("Conv", (3, 20, 70), False),
        ("Conv", (20, 3, 70), True),
        ("ConvTranspose", (20, 3, 70), False),
    ],
)
def test_the_choice_of_layout(op, shape, is_last):
    x = normal(1, shape[op == "Conv"], 90)
    content = model(f"(float[1, ?, 90] x) => (y) {{ y = {op}(x, w) }}", w=normal(*shape))
    (y,) = assert_matches_onnxruntime(content, {"x": x})._program(x)
    assert y.mT.flags.c_contiguous == is_last
