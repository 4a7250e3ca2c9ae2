"""The quantised nodes as they are defined, which is how they run with the passes off."""

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx_models import Level, assert_matches_onnxruntime, model, on_onnxruntime, session

rng = np.random.default_rng(0)

every_type = pytest.mark.parametrize("kind", ["int8", "uint8"])


def levels(kind, *shape):
    ends = ml_dtypes.iinfo(kind)
    return rng.integers(ends.min, ends.max + 1, shape).astype(kind)


def scales(*shape):
    return rng.uniform(0.01, 0.03, shape).astype("f")


def one_node(call, x, opset=21, **constants):
    """`call` reads x and the constants. Returns the model and its feed."""
    kind = {"float32": "float"}.get(x.dtype.name, x.dtype.name)
    sizes = ", ".join("?" * x.ndim)
    return model(f"({kind}[{sizes}] x) => (y) {{ y = {call} }}", opset, **constants), {"x": x}


def exactly(content, feed):
    made = session(content, Level.ORT_DISABLE_ALL)
    assert not made.fallbacks
    return made.run(None, feed)[0]


def assert_exact(content, feed):
    assert_array_equal(exactly(content, feed), on_onnxruntime(content, feed)[0], strict=True)


def assert_within_a_level(content, feed):
    want = on_onnxruntime(content, feed)[0]
    for got in exactly(content, feed), session(content).run(None, feed)[0]:
        assert (got.shape, got.dtype) == (want.shape, want.dtype)
        errors = abs(got.astype(int) - want)
        assert errors.max() <= 1
        assert errors.mean() < 0.01


@pytest.mark.parametrize("kind", ["int8", "uint8", "int16", "uint16", "int4", "uint4"])
@pytest.mark.parametrize(
    ("options", "shape"),
    [("axis=1", ()), ("axis=-1", (10,)), ("axis=0", (3,)), ("axis=1, block_size=4", (3, 2, 10))],
)
def test_there_and_back(kind, options, shape):
    x = rng.standard_normal((3, 7, 10), "f") * 3
    x[0, 0, :3] = np.inf, -np.inf, 0
    text = f"""(float[3, 7, 10] x) => (y) {{
        q = QuantizeLinear<{options}>(x, s, z)  y = DequantizeLinear<{options}>(q, s, z) }}"""
    zero_points = levels(getattr(ml_dtypes, kind, kind), *shape)
    content = model(text, s=scales(*shape), z=zero_points)
    if shape:
        x[0, 0, :2] = 1e4, -1e4
    assert_matches_onnxruntime(content, {"x": x}, tolerance=0)


def test_ties_go_to_even_and_nan_to_the_first_level():
    x = np.array([0.5, 1.5, 2.5, -0.5, -1.5, 1e30, -1e30, np.nan], "f")
    content, feed = one_node("QuantizeLinear(x, s, z)", x, s=np.float32(1), z=np.int8(1))
    assert_array_equal(exactly(content, feed), [1, 3, 3, 1, -1, 127, -128, -128])


def test_scales_that_do_not_fit_are_refused():
    content, feed = one_node("DequantizeLinear(x, s)", levels("int8", 2, 3), s=scales(2))
    with pytest.raises(ValueError, match=r"DequantizeLinear.* shape \(3,\)"):
        exactly(content, feed)


@pytest.mark.parametrize("x", [[1, -2, 0.3], [1, 2], [-1, -2], [0, 0]])
def test_dynamic_quantisation(x):
    content = model("(float[n] x) => (q, s, z) { q, s, z = DynamicQuantizeLinear(x) }")
    assert_matches_onnxruntime(content, {"x": np.array(x, "f")}, tolerance=0)


@every_type
def test_integer_products_are_exact_beyond_float32(kind):
    x, w = np.full((2, 3, 3001), 255, np.uint8), levels(kind, 3001, 5) | 0x40
    x[0] = levels("uint8", 3, 3001)
    a_zero, zero_points = np.uint8(3), levels(kind, 5)
    content, feed = one_node("MatMulInteger(x, w, a, z)", x, w=w, a=a_zero, z=zero_points)
    want = (x.astype(int) - 3) @ (w.astype(int) - zero_points)
    assert_array_equal(exactly(content, feed), want.astype(np.int32), strict=True)


def test_a_zero_point_for_each_row():
    x, w, zero_points = levels("uint8", 4, 4), levels("int8", 4, 4), levels("uint8", 4)
    content, feed = one_node("MatMulInteger(x, w, a)", x, w=w, a=zero_points)
    assert_array_equal(exactly(content, feed), (x.astype(int) - zero_points[:, None]) @ w)


@pytest.mark.parametrize("options", ["pads=[1,1,1,1]", "strides=[2,1], dilations=[1,2]"])
def test_convolutions(options):
    x, w = levels("uint8", 2, 16, 14, 14), levels("uint8", 16, 16, 3, 3)
    given = {"w": w, "a": np.uint8(120), "z": np.uint8(131)}
    assert_exact(*one_node(f"ConvInteger<{options}>(x, w, a, z)", x, **given))
    call = f"QLinearConv<{options}>(x, s, a, w, t, z, u, a, b)"
    bias = rng.integers(-9999, 9999, 16, np.int32)
    content, feed = one_node(call, x, **given, s=scales(), t=scales(16), u=np.float32(0.5), b=bias)
    assert_exact(content, feed)
    assert_within_a_level(content, feed)


@pytest.mark.parametrize(
    ("call", "shape"),
    [
        ("QLinearMatMul(x, s, a, w, t, z, u, a)", (40, 24)),
        ("com.microsoft.QGemm<alpha=0.5>(x, s, a, w, t, z, b, u, a)", (40, 24)),
        ("com.microsoft.QGemm<transB=1>(x, s, a, w, t, z, b, u, a)", (24, 40)),
    ],
)
def test_products_to_levels(call, shape):
    given = {"s": scales(), "a": np.uint8(120), "t": scales(24), "u": np.float32(0.2)}
    given |= {"w": levels("uint8", *shape), "z": levels("uint8", 24)}
    bias = rng.integers(-9999, 9999, 24, np.int32)
    content, feed = one_node(call, levels("uint8", 30, 40), **given, b=bias)
    assert_exact(content, feed)
    assert_within_a_level(content, feed)


@every_type
@pytest.mark.parametrize(
    "call",
    [
        "Add(x, s, z, w, t, a, u, z)",
        "Add(x, s, z, w, t, a, u)",
        "Mul(x, s, z, w, t, a, u, a)",
        "Sigmoid(x, s, z, t, a)",
        "LeakyRelu<alpha=0.2>(x, s, z, t, a)",
        "Concat<axis=1>(t, a, x, s, z, x, u, a)",
        "AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x, s, z, t, a)",
        "GlobalAveragePool(x, s, z, t, a)",
        "Softmax<axis=1, opset=13>(x, s, z, unit, low)",
        "Softmax<axis=3, opset=11>(x, s, z, unit, low)",
        "Where(c, x, s, z, w, t, a, u, z)",
    ],
)
def test_wrapped_nodes(kind, call):
    given = {"s": scales(), "t": scales(), "u": scales(), "z": levels(kind), "a": levels(kind)}
    given |= {"unit": np.float32(1 / 256), "low": np.array(np.iinfo(kind).min, kind)}
    given |= {"w": levels(kind, 9), "c": rng.random(9) < 0.5}
    assert_within_a_level(
        *one_node(f"com.microsoft.QLinear{call}", levels(kind, 2, 5, 7, 9), **given)
    )


@pytest.mark.parametrize("bits", [2, 4, 8])
@pytest.mark.parametrize("has_zero_points", [False, True])
def test_gather_from_packed_blocks(bits, has_zero_points):
    call = f"com.microsoft.GatherBlockQuantized<bits={bits}, block_size=16>(w, x, s"
    given = {"w": levels("uint8", 9, 6 * bits), "s": scales(9, 3)}
    given["z"] = levels("uint8", 9, -(-3 * bits // 8))
    indices = np.array([[0, -1, 4], [8, 4, -9]])
    content, feed = one_node(call + ", z" * has_zero_points + ")", indices, **given)
    assert_matches_onnxruntime(content, feed, tolerance=0)
    with pytest.raises(IndexError, match="got 9"):
        exactly(content, {"x": np.array([[9]])})


@pytest.mark.parametrize(("picked", "blocked"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_gather_along_any_axis(picked, blocked):
    shape = (3, 40) if blocked == 0 else (40, 3)
    options = f"block_size=16, gather_axis={picked}, quantize_axis={blocked}"
    given = {"w": levels(ml_dtypes.int4, 40, 40), "z": levels(ml_dtypes.int4, *shape)}
    call = f"com.microsoft.GatherBlockQuantized<{options}>(w, x, s, z)"
    content, feed = one_node(call, np.array([[39, 0, -20]]), **given, s=scales(*shape))
    assert_matches_onnxruntime(content, feed, tolerance=0)


def test_blocks_in_any_order():
    call = "com.microsoft.MatMulNBits<K=64, N=5, bits=4, block_size=16>(x, w, s, , g)"
    groups = rng.permutation(np.arange(64, dtype=np.int32) // 16)
    given = {"w": levels("uint8", 5, 4, 8), "s": scales(5, 4), "g": groups}
    assert_matches_onnxruntime(*one_node(call, rng.standard_normal((3, 64), "f"), **given))


def test_blocks_of_the_wrong_size_are_refused():
    call = "com.microsoft.MatMulNBits<K=64, N=5, bits=4, block_size=32>(x, w, s)"
    content, feed = one_node(call, np.ones((1, 64), "f"), w=levels("uint8", 5, 2, 15), s=scales(10))
    with pytest.raises(ValueError, match=r"MatMulNBits.*B must hold 5 rows of 32"):
        session(content).run(None, feed)


def test_attention():
    text = """(float[2, 5, 32] x, int32[2, 5] mask) => (y) {
        q, s, a = DynamicQuantizeLinear(x)
        y = com.microsoft.QAttention<num_heads=4>(q, w, b, s, t, mask, a, z) }"""
    given = {"w": levels("uint8", 32, 96), "t": scales(96) / 10, "z": levels("uint8", 96)}
    content = model(text, **given, b=scales(96))
    feed = {"x": rng.standard_normal((2, 5, 32), "f"), "mask": np.tri(2, 5, 3, np.int32)}
    assert_allclose(exactly(content, feed), on_onnxruntime(content, feed)[0], atol=1e-4)
    assert_matches_onnxruntime(content, feed, tolerance=0.02)


def test_embeddings():
    text = """(int32[2, 5] x) => (y, count) { y, count = com.microsoft.QEmbedLayerNormalization(
        x, , words, places, , gamma, beta, , s, t, , t, s, z, a, , z, a) }"""
    given = {"words": levels("uint8", 9, 8), "places": levels("uint8", 6, 8)}
    given |= {"gamma": levels("uint8", 8), "beta": levels("uint8", 8), "s": scales(), "t": scales()}
    content = model(text, **given, z=np.uint8(100), a=np.uint8(140))
    assert_matches_onnxruntime(content, {"x": rng.integers(0, 9, (2, 5), np.int32)})


@pytest.mark.parametrize("shape", [(2,), (2, 32)])
def test_lstm(shape):
    text = """(float[5, 3, 12] x) => (y, h) {
        y, h = com.microsoft.DynamicQuantizeLSTM<hidden_size=8, direction="bidirectional">(
            x, w, r, b, , , , , s, z, t, z) }"""
    given = {"w": levels("uint8", 2, 12, 32), "r": levels("uint8", 2, 8, 32), "b": scales(2, 64)}
    given |= {"s": scales(*shape) / 8, "t": scales(*shape) / 8, "z": np.full(shape, 128, np.uint8)}
    feed = {"x": rng.standard_normal((5, 3, 12), "f")}
    assert_matches_onnxruntime(model(text, **given), feed, tolerance=0.02)
