"""Convolution and deconvolution from the forms that a prepared weight keeps."""

import numpy as np
import pytest
import reference
from convolutions import geometries, operands
from helpers import assert_right, assert_same, channels_last, normal, planted
from hypothesis import given, settings
from hypothesis import strategies as st
from methods import METHODS, forcing, last_method
from numpy import inf, nan
from sorting import assert_same_bits

import opsmith
from opsmith import npx

pytestmark = pytest.mark.usefixtures("every_isa")

conv, deconv = npx.convolution, npx.deconvolution
both_operators = pytest.mark.parametrize("op", [conv, deconv], ids=lambda op: op.__name__)
both_layouts = pytest.mark.parametrize("last", [False, True], ids=["first", "last"])


def in_layout(last, x, weight, **options):
    if not last:
        return x, weight, options
    layout = reference.CHANNELS_LAST[x.ndim - 2]
    return channels_last(x), channels_last(weight), options | {"layout": layout}


def check_prepared(op, x, weight, *bias, stored=None, **options):
    """Compare with float64 at one thread, and with that at two. Return the result."""
    prepared = weight if isinstance(weight, opsmith.Weight) else opsmith.prepare(weight, stored)
    values = np.asarray(prepared)
    opsmith.set_num_threads(1)
    got = op(x, prepared, *bias, **options)
    assert_right(got, op.__name__, [x, values, *bias], options)
    opsmith.set_num_threads(2)
    assert_same_bits(op(x, prepared, *bias, **options), got)
    assert_same(np.asarray(prepared), values)
    return got


def check_epilogue(op, unfused, x, weight, bias, **options):
    residual, prepared = normal(*unfused.shape, seed=5), opsmith.prepare(weight)
    for name in ("relu", "silu"):
        fused = op(x, prepared, bias, residual=residual, activation=name, **options)
        assert_same(fused, npx.activation(unfused + residual, name))


@both_operators
@both_layouts
def test_every_method_takes_a_prepared_weight(op, last):
    x, weight, bias = operands(op, (2, 6, 9, 11), 10, (3, 3), num_group=2)
    x, weight, options = in_layout(last, x, weight, pad=1, num_group=2)
    shared = opsmith.prepare(weight)
    for method in METHODS[op.__name__]:
        with forcing(op.__name__, method):
            try:
                plain = op(x, weight, bias, **options)
            except ValueError:
                continue
            for prepared in (weight, shared):
                got = check_prepared(op, x, prepared, bias, **options)
                assert last_method(op.__name__) == method
                if method != "winograd":
                    assert_same(got, plain)


@both_operators
@both_layouts
@pytest.mark.parametrize(
    ("shape", "filters", "kernel", "options"),
    [
        ((1, 3, 37, 45), 64, (7, 7), {"stride": 2, "pad": 3}),
        ((1, 70, 13, 13), 144, (3, 3), {"stride": 2, "pad": 1}),
        ((1, 401, 7, 7), 67, (1, 1), {"stride": 2}),
        ((1, 390, 7, 7), 32, (2, 2), {"pad": 1}),
        ((2, 66, 5, 9), 96, (4, 5), {"stride": (3, 4), "dilate": (2, 2), "pad": 4, "num_group": 2}),
        ((1, 5, 2300), 16, (3,), {"stride": 5, "pad": 2}),
        ((2, 33, 3, 4, 5), 48, (2, 3, 2), {"stride": (2, 1, 2), "pad": 1}),
    ],
    ids=str,
)
def test_packed(op, last, shape, filters, kernel, options):
    x, weight, bias = operands(op, shape, filters, kernel, options.get("num_group", 1))
    x, weight, options = in_layout(last, x, weight, **options)
    with forcing(op.__name__, "packed"):
        got = check_prepared(op, x, weight, bias, **options)
        assert_same(op(x, weight, bias, **options), got)
        check_epilogue(op, got, x, weight, bias, **options)


@both_operators
@settings(max_examples=25)
@given(data=st.data())
def test_any_shape_by_packed(op, data):
    options = data.draw(geometries(op))
    sizes = map(options.pop, ("shape", "filters", "kernel"))
    dtype = data.draw(st.sampled_from(["float32", "float64"]))
    x, weight, _ = operands(op, *sizes, options["num_group"], dtype)
    x, weight, options = in_layout(data.draw(st.booleans()), x, weight, **options)
    with forcing(op.__name__, "packed"):
        check_prepared(op, x, weight, **options)


@both_layouts
@pytest.mark.parametrize("stored", [None, "float16", "bfloat16"])
def test_one_weight_serves_many_layers(last, stored):
    x, weight, _ = in_layout(last, normal(1, 48, 21, 22), normal(48, 48, 3, 3))
    prepared, layout = opsmith.prepare(weight, stored), {"layout": "NHWC" if last else "NCHW"}
    for size in (21, 7, 1):
        part = x[:, :size, :size] if last else x[..., :size, :size]
        for op in (conv, deconv):
            for stride in (2, (1, 3), 1):
                check_prepared(op, part, prepared, stride=stride, pad=1, **layout)
    check_prepared(conv, x.astype("float64"), prepared, **layout)
    check_prepared(conv, np.concatenate([x, x], -1 if last else 1), prepared, num_group=2, **layout)


@both_operators
def test_packed_weights_replace_the_stored_values(op):
    x, weight, _ = operands(op, (1, 64, 9, 9), 64, (3, 3))
    x, weight, options = in_layout(True, x, weight, stride=2)
    prepared = opsmith.prepare(weight)
    op(x, prepared, **options)
    assert last_method(op.__name__) == "packed"
    assert prepared.nbytes < 1.01 * weight.nbytes


def test_only_large_planes_keep_transforms():
    weight = normal(64, 64, 3, 3)
    for size, copies in [(7, 2), (40, 5)]:
        prepared = opsmith.prepare(weight)
        conv(normal(1, 64, size, size), prepared, pad=1)
        assert last_method("convolution") == "winograd"
        assert round(prepared.nbytes / weight.nbytes) == copies


@both_operators
@both_layouts
@pytest.mark.parametrize("value", [inf, nan])
def test_weights_that_are_not_finite_meet_the_padding_as_in_the_plain_sum(op, last, value):
    x, weight, bias = operands(op, (1, 40, 9, 15), 32, (3, 3))
    weight = planted(weight, (3, 5, 0, 0), value)
    x, weight, options = in_layout(last, x, weight, stride=2, pad=1)
    check_prepared(op, x, weight, bias, **options)


@both_layouts
@pytest.mark.parametrize(
    ("shape", "filters", "options"),
    [
        ((1, 70, 7, 7), 83, {"pad": 1}),
        ((1, 33, 9, 10), 17, {"pad": 1}),
        ((1, 257, 18, 17), 67, {"pad": 1}),
        ((3, 40, 21, 18), 38, {"pad": (0, 2), "num_group": 2}),
        ((1, 80, 3, 5), 38, {"pad": 1, "num_group": 2}),
        ((1, 35, 3, 4, 4), 20, {"pad": 1}),
        ((2, 17, 4, 9, 10), 20, {"pad": 1}),
    ],
    ids=str,
)
def test_winograd(last, shape, filters, options):
    kernel = (3,) * (len(shape) - 2)
    x, weight, bias = operands(conv, shape, filters, kernel, options.get("num_group", 1))
    x, weight, options = in_layout(last, x, weight, **options)
    with forcing("convolution", "winograd"):
        check_prepared(conv, x, weight, bias, **options)


@both_layouts
@pytest.mark.parametrize("size", [7, 19])
@pytest.mark.parametrize("value", [inf, nan, 1e7, -1e20], ids=str)
def test_winograd_keeps_spikes_in_place(last, size, value):
    x, weight, bias = operands(conv, (1, 35, size, size), 67, (3, 3))
    spiked = planted(planted(weight, (0, 0, 0, 0), value), (66, 34, 1, 1), value)
    spiked[40, :, 2], spiked[41] = 0, 0
    for arrays in [(planted(x, (0, 34, 3, 4), value), weight), (x, spiked)]:
        *arrays, options = in_layout(last, *arrays, pad=1)
        with forcing("convolution", "winograd"):
            check_prepared(conv, *arrays, bias, **options)


@pytest.mark.parametrize(
    ("shape", "filters", "kernel", "options"),
    [
        ((1, 211, 7, 7), 384, (1, 1), {}),
        ((2, 64, 23, 29), 128, (1, 1), {"stride": 2}),
        ((1, 49, 13, 13), 128, (3, 3), {"stride": 2, "pad": 1}),
        ((2, 6, 9, 11), 256, (2, 3), {"stride": (4, 1), "dilate": 2, "pad": 3, "num_group": 2}),
        ((1, 1, 1300), 128, (2,), {"stride": 3, "pad": 1}),
        ((1, 17, 3, 4, 5), 128, (2, 3, 2), {"pad": 1}),
    ],
    ids=str,
)
def test_sparse(shape, filters, kernel, options):
    x, weight, bias = operands(conv, shape, filters, kernel, options.get("num_group", 1))
    x, weight, options = in_layout(True, x, weight, **options)
    odd = np.maximum(x, 0)
    odd.flat[[0, x.size // 2, -1]] = inf, nan, -inf
    with forcing("convolution", "sparse"):
        for data in (odd, np.zeros_like(x), x):
            got = check_prepared(conv, data, weight, bias, **options)
        assert_same(conv(x, weight, bias, **options), got)
        check_epilogue(conv, got, x, weight, bias, **options)


@pytest.mark.parametrize("kernel", [1, 3])
def test_zeros_are_skipped_if_they_are_many_and_the_weights_finite(kernel):
    x, weight, _ = operands(conv, (1, 128, 7, 7), 256, (kernel, kernel))
    x, weight, options = in_layout(True, x, weight, pad=kernel // 2)
    few, infinite = np.maximum(x - 1.5, 0), planted(weight, (3, 0, 0, 5), inf)
    for *arrays, skips in [(few, weight, True), (x, weight, False), (few, infinite, False)]:
        check_prepared(conv, *arrays, **options)
        assert (last_method("convolution") == "sparse") == skips


def test_winograd_gives_way_on_masked_weights():
    x, weight, _ = operands(conv, (1, 64, 12, 12), 64, (3, 3))
    check_prepared(conv, x, planted(weight, np.s_[:, :, 2], 0), pad=1)
    assert last_method("convolution") != "winograd"


@pytest.mark.parametrize(("kernel", "stored"), [((1, 1), None), ((5, 6), "bfloat16")])
def test_as_a_dense_layer(kernel, stored):
    x, weight, bias = operands(conv, (2, 19, 5, 6), 70, kernel)
    x, weight, options = in_layout(True, x, weight)
    with forcing("convolution", "dense"):
        check_prepared(conv, x, weight, bias, stored=stored, **options)
