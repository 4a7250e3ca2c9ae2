"""The passes on quantised models: what they become, and that the file's own values are kept."""

import pickle

import ml_dtypes
import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx_models import Level, assert_matches_onnxruntime, model, on_onnxruntime, session, steps
from onnxruntime import quantization

import opsmith
from opsmith import ffi, npx

limit_byte_dot = ffi.get_function("runtime.limit_byte_dot")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def levels(rng, kind, *shape):
    ends = ml_dtypes.iinfo(kind)
    return rng.integers(ends.min, ends.max + 1, shape).astype(kind)


def scales(rng, *shape):
    return rng.uniform(0.01, 0.03, shape).astype("f")


def weights_of(made):
    return [each for each in made._program._rest if isinstance(each, opsmith.Weight)]


def relative_error(got, want):
    return np.linalg.norm(got - want) / np.linalg.norm(want)


def assert_product(weight, values, x, tolerance):
    """The weight holds just these values, before packing and after, and multiplies by them."""
    twin = pickle.loads(pickle.dumps(weight))
    assert_array_equal(twin, values)
    try:
        for way in ("plain", "pairs", "quads"):
            limit_byte_dot(way)
            y = npx.fully_connected(x, twin)
            assert relative_error(y, x.astype(float) @ values.T) < tolerance
    finally:
        limit_byte_dot("quads")
    assert_array_equal(twin, values)
    assert_array_equal(npx.embedding([len(values) - 1, 0], twin), values[[-1, 0]])


def dynamic_layer(y="y", w="w", a_zero="a", a_scale="s"):
    return f"""{y}1 = MatMulInteger(q, {w}, {a_zero}, z)  {y}2 = Cast<to=1>({y}1)
        {y}3 = Mul({a_scale}, t)  {y} = Mul({y}2, {y}3) """


def dynamic_model(body, outputs="y", **constants):
    text = f"(float[n, 150] x) => ({outputs}) {{ q, s, a = DynamicQuantizeLinear(x) {body} }}"
    return model(text, **constants)


@pytest.mark.parametrize("shape", [(), (70,)])
@pytest.mark.parametrize(
    ("kind", "zero_point", "name"),
    [
        ("int8", 0, "int8"),
        ("uint8", 128, "int8"),
        ("int8", None, "int8_affine"),
        ("uint8", None, "int8_affine"),
    ],
)
def test_dynamic_layers_keep_the_levels(kind, zero_point, name, shape, rng, every_target):
    w, t, z = levels(rng, kind, 150, 70), scales(rng, *shape), levels(rng, kind, *shape)
    w[:, 0], w[:, 1] = np.iinfo(kind).min, np.iinfo(kind).max
    z = z if zero_point is None else np.full(shape, zero_point, kind)
    made = session(dynamic_model(dynamic_layer(), w=w, t=t, z=z))
    [weight] = weights_of(made)
    assert (steps(made), weight.format) == (["opsmith.Dense"], name)
    x = rng.standard_normal((20, 150), "f") + 0.5
    assert_product(weight, ((w.astype("f") - z) * t).T, x, 0.015)


@pytest.mark.parametrize(
    "body",
    [
        "y = com.microsoft.DynamicQuantizeMatMul(x, w, t, z, b)",
        "y = com.microsoft.MatMulIntegerToFloat(q, w, s, t, a, z, b)",
        dynamic_layer("p") + "shifted = Add(b, p)  sum = Add(shifted, x)  y = Relu(sum)",
    ],
)
def test_dynamic_layers_are_one_step(body, rng):
    given = {"w": levels(rng, "uint8", 150, 150), "z": levels(rng, "uint8", 150)}
    content = dynamic_model(body, **given, t=scales(rng, 150), b=rng.standard_normal(150, "f"))
    feed = {"x": rng.standard_normal((9, 150), "f")}
    assert steps(assert_matches_onnxruntime(content, feed, tolerance=0.02)) == ["opsmith.Dense"]
    exact = session(content, Level.ORT_DISABLE_ALL).run(None, feed)[0]
    assert_allclose(exact, on_onnxruntime(content, feed)[0], atol=1e-4)


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        (dynamic_layer(a_zero="z"), "y"),
        (dynamic_layer(a_scale="t"), "y"),
        (dynamic_layer(), "y, y1"),
    ],
)
def test_near_misses_stay_exact(body, outputs, rng):
    given = {"w": levels(rng, "uint8", 150, 8), "t": scales(rng), "z": np.uint8(7)}
    feed = {"x": rng.standard_normal((9, 150), "f")}
    assert "MatMulInteger" in steps(
        assert_matches_onnxruntime(dynamic_model(body, outputs, **given), feed)
    )


def test_siblings_are_joined_and_shared_weights_held_once(rng):
    given = {name: levels(rng, "uint8", 150, 150) for name in "wv"}
    given |= {"t": scales(rng, 150), "z": np.uint8(9)}
    feed = {"x": rng.standard_normal((9, 150), "f")}
    body = dynamic_layer("p") + dynamic_layer("r", "v") + "y = Sub(p, r)"
    made = assert_matches_onnxruntime(dynamic_model(body, **given), feed, tolerance=0.03)
    assert [weight.shape for weight in weights_of(made)] == [(300, 150)]
    layer = "com.microsoft.DynamicQuantizeMatMul({}, w, t, z)"
    body = f"p = {layer.format('x')}  y = {layer.format('p')}"
    assert len(set(map(id, weights_of(session(dynamic_model(body, **given)))))) == 1


def blocks_model(rng, bits, size, depth, zero_points, accuracy=0, kind="float", dtype="f"):
    count = -(-depth // size)
    options = f"K={depth}, N=37, bits={bits}, block_size={size}, accuracy_level={accuracy}"
    given = {
        "w": levels(rng, "uint8", 37, count, size * bits // 8),
        "b": scales(rng, 37).astype(dtype),
    }
    given["s"] = (scales(rng, 37, count) - 0.02).astype(dtype)
    given["packed"] = levels(rng, "uint8", 37, -(-count * bits // 8))
    given["fractions"] = scales(rng, 37, count) * 200
    text = f"""({kind}[n, {depth}] x) => (y) {{
        y = com.microsoft.MatMulNBits<{options}>(x, w, s, {zero_points}, , b) }}"""
    return model(text, **given), given["b"]


@pytest.mark.parametrize(
    ("bits", "size", "depth", "zero_points", "name"),
    [
        (4, 32, 96, "", "int4_linear_precise"),
        (4, 128, 700, "packed", "int4_affine_precise"),
        (2, 32, 128, "packed", "int4_affine_precise"),
        (4, 16, 64, "", "float32"),
        (4, 32, 64, "fractions", "float32"),
        (8, 32, 96, "packed", "float32"),
    ],
)
def test_blocks_keep_the_accuracy_of_floats(bits, size, depth, zero_points, name, rng):
    content, _ = blocks_model(rng, bits, size, depth, zero_points)
    feeds = [{"x": rng.standard_normal((rows, depth), "f")} for rows in (1, 20)]
    made = assert_matches_onnxruntime(content, *feeds, tolerance=2e-6)
    assert (steps(made), [each.format for each in weights_of(made)]) == (["opsmith.Dense"], [name])


@pytest.mark.parametrize(("accuracy", "tolerance"), [(0, 1e-6), (4, 0.01)])
@pytest.mark.parametrize("zero_points", ["", "packed"])
def test_blocks_keep_the_values(accuracy, tolerance, zero_points, rng, every_target):
    content, bias = blocks_model(rng, 4, 32, 600, zero_points, accuracy)
    [weight] = weights_of(session(content))
    assert weight.format.endswith("precise") == (accuracy == 0)
    values = session(content, Level.ORT_DISABLE_ALL).run(None, {"x": np.eye(600, dtype="f")})[0]
    assert_array_equal(np.asarray(weight).T + bias, values)
    for rows in (1, 8, 20):
        assert_product(weight, np.asarray(weight), rng.standard_normal((rows, 600), "f"), tolerance)


def test_blocks_of_a_float16_model(rng):
    content, _ = blocks_model(rng, 4, 32, 64, "packed", kind="float16", dtype="e")
    feed = {"x": rng.standard_normal((3, 64)).astype("e")}
    assert "opsmith.Dense" in steps(assert_matches_onnxruntime(content, feed, tolerance=2e-3))


def test_prepare_makes_none_of_the_formats_for_files():
    with pytest.raises(ValueError, match="int4_linear"):
        opsmith.prepare(np.ones((2, 2)), "int4_linear")


@pytest.mark.parametrize(
    ("kind", "options", "shape", "weights", "name"),
    [
        (ml_dtypes.int4, "axis=0, block_size=32", (3, 20), None, "int4_affine_precise"),
        (ml_dtypes.uint4, "axis=1", (20,), None, "int4_affine_precise"),
        (ml_dtypes.int4, "axis=1, block_size=4", (75, 5), None, "float32"),
        (np.int8, "axis=1", (20,), None, "float32"),
        (np.int8, "axis=1", (20,), "int8", "int8_affine"),
    ],
)
def test_dequantised_weights(kind, options, shape, weights, name, rng):
    text = (
        f"(float[n, 75] x) => (y) {{ v = DequantizeLinear<{options}>(w, s, z) y = MatMul(x, v) }}"
    )
    given = {
        "w": levels(rng, kind, 75, 20),
        "s": scales(rng, *shape),
        "z": levels(rng, kind, *shape),
    }
    content = model(text, **given)
    [weight] = weights_of(session(content, weights=weights))
    assert weight.format == name
    assert_array_equal(
        np.asarray(weight).T, on_onnxruntime(content, {"x": np.eye(75, dtype="f")})[0]
    )


@pytest.mark.parametrize(
    ("options", "shape"),
    [("axis=1", ()), ("axis=0", (9,)), ("axis=1", (20,)), ("axis=1, block_size=8", (9, 3))],
)
def test_tables_stay_narrow(options, shape, rng):
    text = f"(int64[2, n] x) => (y) {{ v = DequantizeLinear<{options}>(w, s, z) y = Gather(v, x) }}"
    given = {"w": levels(rng, "int8", 9, 20), "z": levels(rng, "int8", *shape)}
    content, feed = model(text, **given, s=scales(rng, *shape)), {"x": rng.integers(-9, 9, (2, 4))}
    assert steps(assert_matches_onnxruntime(content, feed, tolerance=0))[-1] == "DequantizeLinear"


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("y = DequantizeLinear(q, t, z)", ["opsmith.Chain"]),
        (
            "p = MaxPool<kernel_shape=[2]>(q)  y = DequantizeLinear(p, s, z)",
            ["opsmith.Chain", "MaxPool"],
        ),
        (
            """v = DequantizeLinear(q, s, z)  p = Transpose(v)
            r = QuantizeLinear(p, s, z)  y = DequantizeLinear(r, s, z)""",
            ["opsmith.Chain", "Transpose"],
        ),
        ("y = DequantizeLinear(q, s, other)", ["QuantizeLinear", "DequantizeLinear"]),
    ],
)
def test_pairs_become_floats(body, wanted, rng):
    text = f"(float[2, 3, n] x) => (y) {{ q = QuantizeLinear(x, s, z) {body} }}"
    content = model(text, s=np.float32(0.25), t=scales(rng), z=np.int8(-3), other=np.int8(5))
    feed = {"x": rng.integers(-400, 400, (2, 3, 50)).astype("f") / 8}  # Half of them are ties.
    assert steps(assert_matches_onnxruntime(content, feed, tolerance=0)) == wanted


@pytest.fixture
def classifier(rng):
    text = """(float[n, 3, 12, 12] x) => (float[n, 10] y) {
        a = Conv<pads=[1,1,1,1]>(x, first, shift)  b = Relu(a)  c = MaxPool<kernel_shape=[2,2]>(b)
        d = Conv<pads=[1,1,1,1]>(c, second)  e = LeakyRelu(d)  f = Add(e, c)  g = Sigmoid(f)
        h = Mul(f, g)  i = AveragePool<kernel_shape=[2,2]>(h)  j = Concat<axis=1>(i, i)
        k = GlobalAveragePool(j)  l = Flatten(k)  m = MatMul(l, hidden)
        o = Gemm<transB=1>(m, last, bias)  y = Softmax(o) }"""
    shapes = {"first": (8, 3, 3, 3), "shift": 8, "second": (8, 8, 3, 3)}
    shapes |= {"hidden": (16, 12), "last": (10, 12), "bias": 10}
    given = {name: rng.standard_normal(shape, "f") / 5 for name, shape in shapes.items()}
    return onnx.load_from_string(model(text, **given))


class Samples(quantization.CalibrationDataReader):
    def __init__(self, *feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


def assert_runs_as_floats(path, feed):
    made = assert_matches_onnxruntime(path.read_bytes(), feed, tolerance=0.03)
    assert not [op for op in steps(made) if "Linear" in op or "Integer" in op or "QGemm" in op]
    assert steps(made).count("opsmith.Dense") == 2


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
@pytest.mark.parametrize(("kind", "per_channel"), [("QInt8", True), ("QUInt8", False)])
def test_static_models_from_the_quantiser(form, kind, per_channel, classifier, rng, tmp_path):
    feed, kind = {"x": rng.standard_normal((6, 3, 12, 12), "f")}, quantization.QuantType[kind]
    quantization.quantize_static(
        classifier,
        tmp_path / "model.onnx",
        Samples(feed),
        quantization.QuantFormat[form],
        per_channel=per_channel,
        reduce_range=True,  # Without VNNI, ONNX Runtime's own sums would saturate.
        activation_type=kind,
        weight_type=kind,
    )
    assert_runs_as_floats(tmp_path / "model.onnx", feed)


def test_a_dynamic_model_from_the_quantiser(classifier, rng, tmp_path):
    kind = quantization.QuantType.QUInt8
    quantization.quantize_dynamic(classifier, tmp_path / "model.onnx", weight_type=kind)
    assert_runs_as_floats(tmp_path / "model.onnx", {"x": rng.standard_normal((6, 3, 12, 12), "f")})
