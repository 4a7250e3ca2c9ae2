"""Which method typical layers get, and the functions that read and force methods."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from convolutions import check_layouts, operands
from helpers import assert_right, channels_last, normal, planted, refuses
from methods import force_method, forcing, last_method
from pullbacks import pull_back

from opsmith import npx, prepare

conv, deconv = npx.convolution, npx.deconvolution


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize(
    ("op", "shape", "filters", "size", "options", "method"),
    [
        (conv, (1, 3, 5, 3), 4, 3, {}, "small"),
        (conv, (1, 64, 28, 28), 64, 3, {"pad": 1}, "winograd"),
        (conv, (1, 64, 28, 28), 64, 3, {"pad": 1, "layout": "NHWC"}, "winograd"),
        (conv, (1, 64, 28, 28), 256, 1, {}, "patches"),
        (conv, (1, 64, 28, 28), 64, 1, {"layout": "NHWC"}, "direct"),
        (conv, (1, 32, 56, 56), 32, 3, {"num_group": 32}, "stencil"),
        (conv, (1, 96, 7, 7), 96, 3, {"num_group": 96}, "group_lanes"),
        (conv, (1, 32, 56, 56), 32, 3, {"num_group": 32, "layout": "NHWC"}, "tiled_depthwise"),
        (conv, (1, 32, 56, 56), 32, 2, {"num_group": 32, "layout": "NHWC"}, "pixel_depthwise"),
        (conv, (1, 64, 14, 14), 64, 3, {"num_group": 16, "layout": "NHWC"}, "channel_lanes"),
        (conv, (8, 64, 7, 7), 100, 7, {}, "dense"),
        (conv, (1, 32, 56, 56), 1, 5, {"pad": 2}, "pixel_lanes"),
        (conv, (8, 96, 7, 7), 32, 5, {"pad": 8, "dilate": 4, "layout": "NHWC"}, "each_tap"),
        (conv, (1, 3, 96, 96), 64, 7, {"stride": 2, "layout": "NHWC"}, "resident"),
        (deconv, (1, 24, 16, 16), 6, 2, {"stride": 2, "layout": "NHWC"}, "resident"),
        (deconv, (1, 64, 64, 64), 3, 4, {"stride": 2}, "scatter"),
        (deconv, (1, 4, 64, 64), 6, 7, {"stride": 2}, "pixel_lanes"),
        (deconv, (1, 8, 32, 32), 64, 3, {"pad": 1, "layout": "NHWC"}, "flipped"),
        (deconv, (1, 64, 4, 4), 32, 4, {"stride": 2, "layout": "NHWC"}, "direct"),
        (deconv, (1, 128, 32, 32), 64, 4, {"stride": 2, "layout": "NHWC"}, "packed"),
        (deconv, (1, 256, 16, 16), 2, 4, {"stride": 2, "layout": "NHWC"}, "joined_taps"),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_layer(op, shape, filters, size, options, method):
    x, weight, _ = operands(op, shape, filters, (size, size), options.get("num_group", 1))
    op(*(map(channels_last, (x, weight)) if "layout" in options else (x, weight)), **options)
    assert last_method(op.__name__) == method


@pytest.mark.parametrize(("dtype", "dilate"), [("float64", 1), ("float32", 2)])
def test_winograd_is_for_float32_without_dilation(dtype, dilate):
    args = operands(conv, (1, 32, 16, 16), 32, (3, 3), dtype=dtype)
    conv(*args, dilate=dilate)
    assert last_method("convolution") != "winograd"
    with forcing("convolution", "winograd"):
        refuses(ValueError, "winograd' cannot compute", conv, *args, dilate=dilate)


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize(
    ("op", "shapes", "options", "choice", "method"),
    [
        (npx.fully_connected, [(1, 512), (512, 512)], {}, "product", "dot_products"),
        (npx.fully_connected, [(64, 768), (768, 768)], {}, "product", "packed_rows"),
        (npx.batch_dot, [(8, 64, 64), (8, 64, 64)], {}, "product", "packed_columns"),
        (npx.batch_dot, [(8, 1, 64), (8, 64, 64)], {}, "product", "streamed"),
        (npx.pooling, [(1, 64, 56, 56)], {"kernel": 3, "stride": 2}, "pooling", "stencil"),
        (npx.pooling, [(1, 64, 7, 7)], {"global_pool": True}, "pooling", "runs"),
        (npx.pooling, [(1, 9, 9, 64)], {"kernel": 2, "layout": "NHWC"}, "pooling", "lanes"),
        (npx.argsort, [(100, 16)], {}, "sort", "count"),
        (npx.argsort, [(10_000,)], {}, "sort", "radix"),
        (npx.topk, [(10_000,)], {"k": 5}, "sort", "select"),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
def test_other_operators(op, shapes, options, choice, method):
    op(*(normal(*shape) for shape in shapes), **options)
    assert last_method(choice) == method


@pytest.mark.parametrize(
    ("rows", "outputs", "dtype", "method"),
    [
        (1, 100, "float32", "streamed_panels"),
        (16, 100, "float32", "tiled_panels"),
        (16, 2, "float32", "plain"),
        (16, 100, "float64", "plain"),
    ],
)
def test_prepared_product(rows, outputs, dtype, method):
    x, weight = normal(rows, 64, dtype=dtype), prepare(normal(outputs, 64, seed=1), "bfloat16")
    got = npx.fully_connected(x, weight)
    assert last_method("prepared_product") == method
    assert_right(got, "fully_connected", [x, np.asarray(weight)], {})


def test_an_infinite_weight_is_never_flipped():
    x, weight, _ = operands(conv, (1, 2, 5, 5), 3, (3, 3))
    pull_back(conv, [x, weight], {})
    assert last_method("data_gradient") == "flipped"
    args = [x, planted(weight, (0, 0, 0, 0), np.inf)]
    pull_back(conv, args, {})
    assert last_method("data_gradient") == "deconvolution"
    with forcing("data_gradient", "flipped"), pytest.raises(ValueError, match="cannot compute"):
        pull_back(conv, args, {})


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize(
    ("op", "shape", "filters", "options", "method"),
    [
        (conv, (8, 96, 7, 7), 32, {"pad": 8, "dilate": 4}, "each_tap"),
        (deconv, (1, 8, 32, 32), 64, {"pad": 2}, "flipped"),
        (deconv, (1, 8, 64, 64), 3, {"stride": 2}, "pixel_lanes"),
    ],
)
def test_methods_that_change_the_padding_need_finite_weights(op, shape, filters, options, method):
    x, weight, bias = operands(op, shape, filters, (5, 5))
    for value in (np.inf, np.nan):
        args = x, planted(weight, (-1, -1, -1, -1), value), bias
        check_layouts(op, *args, **options)
        with forcing(op.__name__, method):
            refuses(ValueError, "cannot compute", op, *args, **options)


def test_each_thread_has_its_own_last_method():
    npx.argsort(normal(10_000))
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(last_method, "sort").result() == ""
        pool.submit(npx.argsort, normal(3)).result()
        assert pool.submit(last_method, "sort").result() == "count"
    assert last_method("sort") == "radix"


def test_unknown_names_are_refused():
    with pytest.raises(ValueError, match=r"choice .* got 'sorting'"):
        last_method("sorting")
    with pytest.raises(ValueError, match="of sort, got 'winograd'"):
        force_method("sort", "winograd")
