"""Convolution, pooling, norms and resizing, against ONNX Runtime, on both layouts of an image."""

import numpy as np
import pytest
from helpers import normal
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from onnx_models import Level, assert_matches_onnxruntime, model, on_onnxruntime, session


def call(op, inputs="x", outputs="y", **attributes):
    spelt = [f"{name} = {value!r}".replace("'", '"') for name, value in attributes.items()]
    return f"{outputs} = {op}{'<' + ', '.join(spelt) + '>' if spelt else ''}({inputs})"


def check(node, x, opset=21, outputs="y", tolerance=1e-5, **weights):
    """The second model takes the channels last, so the node gets a transposed view."""
    kind = {"float32": "float", "float64": "double"}.get(x.dtype.name, x.dtype.name)
    sizes = ", ".join("?" * x.ndim)
    plain = model(f"({kind}[{sizes}] x) => ({outputs}) {{ {node} }}", opset, **weights)
    assert_matches_onnxruntime(plain, {"x": x}, tolerance=tolerance)
    view = call("Transpose", "last", "x", perm=[0, x.ndim - 1, *range(1, x.ndim - 1)])
    last = model(f"({kind}[{sizes}] last) => ({outputs}) {{ {view} {node} }}", opset, **weights)
    assert_matches_onnxruntime(last, {"last": np.moveaxis(x, 1, -1).copy()}, tolerance=tolerance)


@st.composite
def windows(draw, same=True):
    """Return the sizes of an image, and attributes whose windows fit it."""
    rank = draw(st.integers(1, 3))

    def per_axis(low, high):
        return [draw(st.integers(low, high)) for _ in range(rank)]

    kernel, dilations = per_axis(1, 3), per_axis(1, 2)
    attributes = {"kernel_shape": kernel, "strides": per_axis(1, 3)}
    if same and draw(st.booleans()):
        attributes["auto_pad"] = draw(st.sampled_from(["SAME_UPPER", "SAME_LOWER", "VALID"]))
        attributes["strides"] = np.minimum(attributes["strides"], kernel).tolist()
    else:
        pads = [draw(st.integers(0, taps - 1)) for taps in 2 * kernel]
        attributes |= {"pads": pads, "dilations": dilations}
    return per_axis(5, 8), attributes


@settings(max_examples=25)
@given(windows(), st.sampled_from(["Conv", "ConvTranspose"]), st.sampled_from([1, 2, 4]))
def test_convolutions(window, op, group):
    sizes, attributes = window
    shape = (12, 4 // group) if op == "Conv" else (4, 12 // group)
    weight = normal(*shape, *attributes["kernel_shape"], seed=1)
    node = call(op, "x, w, b", group=group, **attributes)
    check(node, normal(2, 4, *sizes), w=weight, b=normal(12, seed=2))


@pytest.mark.parametrize(
    "attributes",
    [
        {"output_shape": [14, 9]},
        {"output_shape": [16, 12]},
        {"output_shape": [12, 8], "auto_pad": "SAME_UPPER"},
        {"output_padding": [2, 1], "pads": [1, 0, 0, 2]},
        {"auto_pad": "SAME_LOWER", "output_padding": [1, 1]},
        {"auto_pad": "SAME_UPPER", "strides": [4, 5]},
    ],
)
def test_the_sizes_of_a_transposed_convolution(attributes):
    node = call("ConvTranspose", "x, w", **{"strides": [3, 2]} | attributes)
    check(node, normal(1, 8, 5, 5), w=normal(8, 3, 3, 3))


def test_weights_that_are_computed():
    check("w = Relu(x) y = Conv<pads = [1, 1, 1, 1]>(x, w)", normal(3, 5, 4, 4))


@settings(max_examples=40)
@given(windows(), st.sampled_from(["max", "indices", "mean", "lp"]), st.integers(0, 1), st.data())
def test_pools(window, kind, ceil_mode, data):
    sizes, attributes = window
    attributes["ceil_mode"] = 0 if "auto_pad" in attributes else ceil_mode
    flag, outputs = data.draw(st.integers(0, 1)), "y, at" if kind == "indices" else "y"
    if kind == "mean":
        assume(not (flag and ceil_mode and 2 in attributes.get("dilations", ())))
        node = call("AveragePool", count_include_pad=flag, **attributes)
    elif kind == "lp":
        node = call("LpPool", p=data.draw(st.integers(1, 4)), **attributes)
    else:
        node = call("MaxPool", "x", outputs, storage_order=flag, **attributes)
    check(node, normal(2, 3, *sizes), outputs=outputs)


@pytest.mark.parametrize("dtype", ["int8", "uint8", "float64"])
def test_maxima_keep_their_dtype(dtype):
    x = np.random.default_rng(0).integers(-128, 128, (1, 3, 5, 5)).astype(dtype)
    check(call("MaxPool", kernel_shape=[2, 2], pads=[1, 0, 0, 1]), x)


@pytest.mark.parametrize(
    ("node", "opset"),
    [
        ("y = GlobalAveragePool(x)", 21),
        ("y = GlobalMaxPool(x)", 21),
        ("y = GlobalLpPool<p = 3>(x)", 21),
        ("y = BatchNormalization<epsilon = 0.1>(x, a, b, b, a)", 7),
        ("y = BatchNormalization(x, a, b, b, a)", 15),
        ("y = InstanceNormalization(x, a, b)", 21),
        ("y = GroupNormalization<num_groups = 3>(x, a, b)", 21),
        ("y = LRN<size = 3, alpha = 0.5>(x)", 21),
        ("y = LpNormalization<axis = 1, p = 1>(x)", 21),
        ("y = MeanVarianceNormalization(x)", 13),
    ],
)
def test_global_pools_and_norms(node, opset):
    x = normal(2, 6, 5, 7)
    if "Group" in node:  # ONNX Runtime expands it, for which it needs the shape.
        content = model(
            f"(float[2, 6, 5, 7] x) => (y) {{ {node} }}", a=x[0, :, 0, 0], b=x[1, :, 0, 0]
        )
        assert_matches_onnxruntime(content, {"x": x})
    else:
        check(node, x, opset, a=1 + normal(6) ** 2, b=normal(6, seed=1))


@settings(max_examples=50)
@given(
    st.sampled_from(["nearest", "linear", "cubic"]),
    st.sampled_from(
        ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]
    ),
    st.sampled_from(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
    st.tuples(st.integers(1, 20), st.integers(1, 20)),
    st.booleans(),
)
def test_resize(mode, transform, rounding, sizes, by_scales):
    attributes = {"mode": mode, "coordinate_transformation_mode": transform}
    node = call(
        "Resize", "x, , s" if by_scales else "x, , , s", nearest_mode=rounding, **attributes
    )
    steering = np.float32([1, 1, *np.divide(sizes, 5)]) if by_scales else np.array([2, 3, *sizes])
    check(node, normal(2, 3, 7, 10), s=steering)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("op", "opset", "scales"),
    [("Upsample", 7, [2, 1.5]), ("Upsample", 9, [1.3, 3]), ("Resize", 10, [0.6, 2.5])],
)
def test_resizing_in_early_opsets(op, opset, scales, mode):
    scales = [1.0, 1.0, *map(float, scales)]
    node = call(op, mode=mode, scales=scales) if opset == 7 else call(op, "x, s", mode=mode)
    check(node, normal(1, 3, 7, 10), opset, s=np.float32(scales))


def test_one_resize_serves_many_shapes_and_scales():
    content = model('(float[?, ?] x, float[2] s) => (y) { y = Resize<mode = "linear">(x, , s) }')
    feeds = [{"x": normal(3, n % 11 + 2), "s": np.float32([2, 1 + n % 3])} for n in range(24)]
    assert_matches_onnxruntime(content, *feeds)


@pytest.mark.parametrize("scales", [[1, 0], [1, -2], [1, np.nan], [1, np.inf], [2]])
def test_bad_scales_are_refused(scales):
    content = model("(float[?, ?] x, float[?] s) => (y) { y = Resize(x, , s) }")
    with pytest.raises(ValueError, match=r"Resize.*scales"):
        session(content).run(None, {"x": normal(2, 3), "s": np.float32(scales)})


ROIS = np.float32([[0, 1, 9, 7], [2.5, 3.2, 4.1, 11], [-3, -2, 20, 5], [4, 4, 4.2, 4.3]])


@pytest.mark.parametrize("mode", ["avg", "max"])
@pytest.mark.parametrize(("opset", "ratio"), [(10, 0), (16, 0), (16, 2)])
def test_roi_align(mode, opset, ratio):
    options = {"output_height": 3, "output_width": 2, "spatial_scale": 0.75}
    node = call("RoiAlign", "x, rois, at", mode=mode, sampling_ratio=ratio, **options)
    check(node, normal(2, 3, 8, 9), opset, rois=ROIS, at=np.array([0, 1, 1, 0]))


def test_roi_maxima():
    rois = np.column_stack([np.float32([0, 1, 1, 0]), ROIS])
    check(call("MaxRoiPool", "x, rois", pooled_shape=[2, 3]), normal(2, 3, 8, 9), rois=rois)


@pytest.mark.parametrize("image", [-1, 2])
def test_a_region_of_no_image_is_refused(image):
    content = model("(float[2, 3, 8, 9] x, int64[4] at) => (y) { y = RoiAlign(x, r, at) }", r=ROIS)
    with pytest.raises(IndexError, match="batch index"):
        session(content).run(None, {"x": normal(2, 3, 8, 9), "at": np.full(4, image)})


@pytest.mark.parametrize("centres", [0, 1])
@pytest.mark.parametrize("inputs", ["", ", most", ", most, overlap", ", most, overlap, least"])
def test_suppression(centres, inputs):
    node = call("NonMaxSuppression", f"boxes, scores{inputs}", center_point_box=centres)
    limits = {"most": [7], "overlap": np.float32([0.2]), "least": np.float32([0.1])}
    content = model(
        f"(float[2, 40, 4] boxes, float[2, 3, 40] scores) => (y) {{ {node} }}", **limits
    )
    feed = {"boxes": abs(normal(2, 40, 4)), "scores": normal(2, 3, 40, seed=1)}
    assert_matches_onnxruntime(content, feed)


@pytest.mark.parametrize("level", [Level.ORT_DISABLE_ALL, Level.ORT_ENABLE_ALL])
def test_half_precision_stays_so(level):
    nodes = "c = Conv(x, w) p = AveragePool<kernel_shape = [2, 2]>(c) y = Resize(p, , s)"
    x, weight, scales = normal(1, 8, 6, 6), normal(9, 8, 3, 3), np.float32([1, 1, 2, 2])
    half = model(f"(float16[1, 8, 6, 6] x) => (y) {{ {nodes} }}", w=weight.astype("e"), s=scales)
    single = model(f"(float[1, 8, 6, 6] x) => (y) {{ {nodes} }}", w=weight, s=scales)
    (got,) = session(half, level).run(None, {"x": x.astype("e")})
    assert got.dtype == np.float16
    np.testing.assert_allclose(got, on_onnxruntime(single, {"x": x})[0], atol=0.03)
