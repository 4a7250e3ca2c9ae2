"""convolution. test_winograd.py covers wide 3x3 layers, test_convolution_options.py the checks."""

import numpy as np
import pytest
from convolutions import check_layouts, check_shape, geometries, operands
from helpers import LENGTHS, assert_close, assert_same, channels_last, check, planted
from hypothesis import given
from numpy import inf, nan

from opsmith import npx

pytestmark = pytest.mark.usefixtures("every_target")

conv = npx.convolution

# Data shape, filters, kernel and options.
LAYERS = {
    "tiny": ((1, 2, 4, 5), 3, (2, 3), {"pad": 1}),
    "stem": ((1, 3, 45, 51), 32, (7, 7), {"stride": 2, "pad": 3}),
    "strided": ((2, 33, 15, 17), 35, (3, 3), {"stride": 2, "pad": 1}),
    "pointwise": ((2, 70, 13, 11), 45, (1, 1), {}),
    "pointwise-strided": ((2, 70, 13, 11), 45, (1, 1), {"stride": 2}),
    "pointwise-padded": ((1, 40, 9, 11), 20, (1, 1), {"pad": (1, 2)}),
    "deep": ((1, 300, 5, 6), 19, (3, 2), {"pad": (1, 0)}),
    "one-output": ((5, 40, 4, 5), 70, (4, 5), {}),
    "one-filter": ((1, 5, 60, 70), 1, (5, 5), {"pad": 2}),
    "one-channel": ((1, 1, 150, 171), 1, (5, 5), {"pad": 2}),
    "dilated": ((1, 17, 21, 23), 18, (3, 3), {"dilate": (2, 3), "pad": 2}),
    "unequal": (
        (2, 12, 19, 29),
        15,
        (2, 5),
        {"stride": (3, 2), "dilate": (2, 1), "pad": (1, 4), "num_group": 3},
    ),
    "wide-padding": ((1, 8, 3, 4), 16, (2, 2), {"pad": (7, 40)}),
    "depthwise": ((2, 35, 29, 37), 35, (3, 3), {"pad": 1, "num_group": 35}),
    "depthwise-strided": ((1, 19, 29, 37), 38, (5, 5), {"pad": 2, "stride": 2, "num_group": 19}),
    "1d": ((2, 9, 701), 20, (5,), {"stride": 2, "dilate": 3, "pad": 4}),
    "1d-long-kernel": ((1, 1, 3001), 1, (301,), {"pad": 7}),
    "1d-depthwise": ((2, 17, 301), 17, (4,), {"pad": 3, "num_group": 17}),
    "3d": ((1, 5, 7, 9, 11), 14, (3, 2, 3), {"stride": (2, 1, 1), "pad": (1, 0, 2)}),
    "3d-depthwise": ((1, 9, 6, 7, 19), 9, (3, 3, 3), {"pad": 1, "num_group": 9}),
    # A filter per lane: boxes that span images, that end within one, and that need no padding.
    "small-maps": ((9, 45, 4, 3), 80, (3, 3), {"stride": 2, "pad": 1}),
    "many-small-maps": ((90, 3, 5, 6), 32, (2, 3), {}),
    "grouped-small-maps": ((11, 10, 3, 3), 64, (2, 2), {"pad": 1, "num_group": 2}),
    "1d-audio": ((1, 2, 7001), 48, (40,), {"stride": 5, "pad": 3}),
    "far-taps": ((1, 3, 40), 32, (2,), {"dilate": 30_000, "pad": 15_000}),
    "pointwise-deep": ((1, 270, 17, 19), 7, (1, 1), {}),
    # A group per lane, with runs of each length and with none.
    "depthwise-small-maps": ((11, 19, 7, 7), 19, (3, 3), {"pad": 1, "num_group": 19}),
    "depthwise-5x5": ((2, 35, 27, 21), 35, (5, 5), {"pad": 2, "num_group": 35}),
    "depthwise-7x7": ((1, 17, 9, 11), 17, (7, 7), {"pad": 3, "num_group": 17}),
    "depthwise-1d-long": ((1, 17, 1100), 17, (22,), {"pad": 5, "num_group": 17}),
    "narrow-groups": ((2, 51, 9, 14), 34, (3, 3), {"pad": 1, "num_group": 17}),
    "narrow-groups-one-pixel": ((7, 34, 1, 1), 17, (3, 3), {"pad": 1, "num_group": 17}),
    "narrow-groups-strided": ((2, 18, 9, 14), 27, (2, 3), {"stride": 2, "num_group": 9}),
    # A channel per lane: a pair fits every vector, and three leave some lanes over.
    "square-groups": ((3, 38, 19, 14), 38, (3, 3), {"pad": 1, "num_group": 19}),
    "square-groups-strided": ((3, 33, 9, 27), 33, (3, 3), {"pad": 1, "stride": 2, "num_group": 11}),
    "square-groups-3d": ((1, 20, 4, 5, 9), 20, (2, 3, 2), {"dilate": (1, 1, 2), "num_group": 5}),
    "doubling-groups": ((2, 22, 9, 14), 44, (3, 3), {"pad": 1, "num_group": 11}),
    # In channels-last data, vectors that run along a row.
    "colour-planes": ((2, 3, 6, 150), 3, (5, 5), {"pad": 2, "num_group": 3}),
    "two-planes-1d": ((2, 2, 2500), 2, (3,), {"pad": 4, "dilate": 3, "num_group": 2}),
}
every_layer = pytest.mark.parametrize("layer", LAYERS)


def layer_operands(layer, dtype):
    shape, filters, kernel, options = LAYERS[layer]
    return *operands(conv, shape, filters, kernel, options.get("num_group", 1), dtype), options


@every_layer
def test_layer(layer, dtype):
    x, weight, bias, options = layer_operands(layer, dtype)
    check_layouts(conv, x, weight, bias, **options)


@every_layer
def test_odd_values_go_where_the_plain_sum_puts_them(layer):
    x, weight, _, options = layer_operands(layer, "float32")
    first, last = (0,) * x.ndim, (-1,) * x.ndim
    check_layouts(conv, planted(planted(x, first, inf), last, nan), weight, **options)
    # Padding is true zeros, so an infinite weight gives NaN there.
    check_layouts(conv, x, planted(planted(weight, last, -inf), first, inf), **options)


@every_layer
def test_against_pytorch(layer, torch):
    x, weight, bias, options = layer_operands(layer, "float64")
    want = getattr(torch, f"conv{x.ndim - 2}d")(
        *map(torch.from_numpy, (x, weight, bias)),
        stride=options.get("stride", 1),
        padding=options.get("pad", 0),
        dilation=options.get("dilate", 1),
        groups=options.get("num_group", 1),
    )
    precision = 16 * weight[0].size * np.finfo("float64").eps
    assert_close(conv(x, weight, bias, **options), want.numpy(), atol=precision)


def test_every_width_and_channel_count(dtype):
    for n in LENGTHS:
        check_shape(conv, (1, 5, 4, n), 13, (3, 3), dtype, pad=1)
        check_shape(conv, (1, n, 5, 7), 13, (3, 2), dtype)
        check_shape(conv, (1, 5, 6, 7), n, (3, 2), dtype)


@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize("multiplier", [1, 2, 3])
def test_depthwise(dtype, stride, multiplier):
    for n in LENGTHS:
        options = {"stride": stride, "pad": 1, "dtype": dtype}
        check_shape(conv, (1, 6, 13, n), 6 * multiplier, (3, 3), num_group=6, **options)
        check_shape(conv, (1, n, 7, 9), n * multiplier, (3, 3), num_group=n, **options)
    options = {"stride": (1, stride), "dilate": (3, 2), "pad": (0, 5), "num_group": 17}
    check_shape(conv, (2, 17, 20, 41), 17 * multiplier, (2, 7), dtype, **options)


@pytest.mark.parametrize("stride", [1, 2])
def test_every_size_of_square_group(dtype, stride):
    for n in range(2, 18):
        options = {"stride": stride, "pad": 1, "num_group": 9}
        check_shape(conv, (2, 9 * n, 3, n + 6), 9 * n, (3, 3), dtype, **options)


def test_groups_that_multiply_their_channels(dtype):
    for channels, multiplier in [(1, 5), (2, 2), (2, 3), (3, 2), (3, 5), (4, 3), (8, 2)]:
        shape, filters = (2, 7 * channels, 4, 9), 7 * channels * multiplier
        check_shape(conv, shape, filters, (3, 3), dtype, pad=1, num_group=7)


def test_odd_values_stay_in_their_group_and_filter(dtype):
    x, weight, _ = operands(conv, (1, 32, 5, 7), 32, (3, 3), 16, dtype)
    for channel in range(0, 32, 3):
        at = (0, channel, 2, 3)
        check_layouts(conv, planted(x, at, inf), weight, pad=1, num_group=16)
        check_layouts(conv, x, planted(weight, (channel, 1, 0, 2), nan), pad=1, num_group=16)


@given(geometry=geometries(conv))
def test_any_geometry(dtype, geometry):
    check_shape(conv, dtype=dtype, **geometry)


def test_depthwise_at_every_alignment(dtype):
    x, weight, bias = operands(conv, (1, 656, 3, 13), 656, (3, 3), 656, dtype)
    x, weight, options = channels_last(x), channels_last(weight), {"pad": 1, "num_group": 656}
    want = check(conv, x, weight, bias, layout="NHWC", **options)
    for start in range(16):
        moved = np.empty(x.size + start, dtype)[start:].reshape(x.shape)
        moved[...] = x
        assert_same(conv(moved, weight, bias, layout="NHWC", **options), want)


def test_kernel_is_not_flipped(dtype):
    y = conv(np.array([[[1, 2, 3, 4]]], dtype), np.array([[[1, 10]]], dtype))
    assert_same(y, np.array([[[21, 32, 43]]], dtype))


@pytest.mark.parametrize(("channels", "groups"), [(1, 1), (24, 1), (24, 24)])
def test_zeros_are_not_skipped(dtype, channels, groups):
    for n in LENGTHS:
        x, weight, _ = operands(conv, (1, channels, n + 1), channels, (2,), groups, dtype)
        for end in [(..., 0), (..., -1)]:
            for a, b in [(inf, 0), (0, inf)]:
                y = conv(planted(x, end, a), planted(weight, end, b), num_group=groups)
                assert np.isnan(y[end]).all()
