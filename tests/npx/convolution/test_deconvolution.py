"""deconvolution. test_convolution_options.py has the checks that it shares with convolution."""

import numpy as np
import pytest
from convolutions import check_layouts, check_shape, geometries, operands
from helpers import LENGTHS, assert_close, assert_same, check, planted, refuses
from hypothesis import given
from numpy import inf, nan

from opsmith import npx

deconv = npx.deconvolution
X, WEIGHT, BIAS = operands(deconv, (2, 4, 5, 6), 3, (3, 2))

# Data shape, filters, kernel and options.
LAYERS = {
    "tiny": ((1, 2, 3, 4), 2, (2, 3), {"stride": 2}),
    "doubling": ((2, 33, 13, 17), 19, (4, 4), {"stride": 2, "pad": 1}),
    "no-overlap": ((1, 40, 14, 15), 21, (2, 2), {"stride": 2}),
    "gaps": ((1, 20, 9, 11), 18, (2, 1), {"stride": (3, 4), "adj": (2, 3)}),
    "adj": ((1, 17, 9, 19), 20, (3, 3), {"stride": 2, "pad": 1, "adj": 1}),
    "unit-stride": ((1, 64, 13, 14), 65, (3, 3), {"pad": 1}),
    "pointwise": ((2, 70, 9, 11), 35, (1, 1), {}),
    "deep": ((1, 1100, 3, 4), 9, (2, 3), {"stride": 2}),
    "one-input": ((5, 50, 1, 1), 33, (4, 4), {}),
    "wide-padding": ((1, 9, 12, 21), 10, (2, 2), {"stride": 2, "pad": (7, 15)}),
    "unequal": (
        (2, 12, 9, 14),
        15,
        (2, 5),
        {"stride": (3, 2), "dilate": (2, 4), "pad": (1, 4), "adj": (2, 0), "num_group": 3},
    ),
    "depthwise": ((1, 19, 21, 35), 38, (4, 4), {"stride": 2, "pad": 1, "num_group": 19}),
    "1d": ((2, 20, 301), 9, (7,), {"stride": 3, "dilate": 2, "pad": 4, "adj": 1}),
    "3d": ((1, 9, 5, 6, 7), 10, (3, 2, 3), {"stride": (2, 1, 3), "dilate": (1, 2, 2), "pad": 1}),
    "small-maps": ((9, 70, 2, 3), 80, (5, 4), {"stride": 2, "pad": 1}),
    "many-small-maps": ((70, 20, 3, 2), 32, (3, 3), {"stride": 2, "num_group": 2}),
    "one-filter": ((1, 9, 70, 67), 1, (9, 8), {"stride": 2, "pad": 3}),
    "two-filters-1d": ((1, 12, 5001), 2, (5,), {"stride": 2, "pad": 1}),
    "one-filter-1d": ((1, 12, 5001), 1, (7,), {"stride": 3, "dilate": 2}),
    "far-taps": ((1, 3, 17_000), 1, (2,), {"dilate": 16_500}),
    "one-per-group": ((2, 144, 5, 9), 144, (3, 4), {"stride": 2, "pad": 1, "num_group": 144}),
    "one-per-group-1d": ((1, 5, 150), 5, (5,), {"stride": 3, "dilate": 2, "num_group": 5}),
    "one-per-group-3d": (
        (1, 523, 2, 3, 4),
        523,
        (2, 2, 2),
        {"stride": (2, 1, 3), "num_group": 523},
    ),
    "narrow-groups": ((2, 51, 13, 14), 34, (3, 3), {"stride": 2, "pad": 1, "num_group": 17}),
}
every_layer = pytest.mark.parametrize("layer", LAYERS)


def layer_operands(layer, dtype):
    shape, filters, kernel, options = LAYERS[layer]
    return *operands(deconv, shape, filters, kernel, options.get("num_group", 1), dtype), options


@pytest.mark.usefixtures("every_target")
class TestValues:
    @every_layer
    def test_layer(self, layer, dtype):
        x, weight, bias, options = layer_operands(layer, dtype)
        check_layouts(deconv, x, weight, bias, **options)

    @every_layer
    def test_odd_values_go_where_the_scatter_puts_them(self, layer):
        x, weight, _, options = layer_operands(layer, "float32")
        first, last = (0,) * x.ndim, (-1,) * x.ndim
        check_layouts(deconv, planted(planted(x, first, inf), last, nan), weight, **options)
        # Gaps and borders are not zeros of the data, so they make no NaN of an infinite weight.
        check_layouts(deconv, x, planted(planted(weight, last, -inf), first, inf), **options)

    @every_layer
    def test_against_pytorch(self, layer, torch):
        x, weight, bias, options = layer_operands(layer, "float64")
        want = getattr(torch, f"conv_transpose{x.ndim - 2}d")(
            *map(torch.from_numpy, (x, weight, bias)),
            stride=options.get("stride", 1),
            padding=options.get("pad", 0),
            output_padding=options.get("adj", 0),
            dilation=options.get("dilate", 1),
            groups=options.get("num_group", 1),
        )
        precision = 16 * weight[:, 0].size * np.finfo("float64").eps
        assert_close(deconv(x, weight, bias, **options), want.numpy(), atol=precision)

    def test_every_width_and_channel_count(self, dtype):
        for n in LENGTHS:
            check_shape(deconv, (1, 5, 4, n), 13, (3, 3), dtype, stride=2, pad=1)
            check_shape(deconv, (1, n, 4, 5), 13, (3, 2), dtype, stride=2)
            check_shape(deconv, (1, 5, 4, 5), n, (3, 2), dtype, stride=2)

    @given(geometry=geometries(deconv))
    def test_any_geometry(self, dtype, geometry):
        check_shape(deconv, dtype=dtype, **geometry)

    def test_known_results(self, dtype):
        x, weight = np.array([[[1, 2]]], dtype), np.array([[[1, 10]]], dtype)
        assert_same(deconv(x, weight, stride=2, dilate=2)[0, 0], np.array([1, 0, 12, 0, 20], dtype))
        assert_same(deconv(x, weight, stride=3)[0, 0], np.array([1, 10, 0, 2, 20], dtype))

    @every_layer
    def test_every_element_of_out_is_written(self, layer):
        x, weight, _, options = layer_operands(layer, "float32")
        want = deconv(x, weight, **options)
        assert_same(deconv(x, weight, **options, out=np.full_like(want, nan)), want)

    def test_zeros_are_not_skipped(self, dtype):
        for n in LENGTHS:
            x, weight, _ = operands(deconv, (1, 24, n), 24, (2,), dtype=dtype)
            for end in [(..., 0), (..., -1)]:
                for a, b in [(inf, 0), (0, inf)]:
                    y = deconv(planted(x, end, a), planted(weight, end, b), stride=2)
                    assert np.isnan(y[end]).all()


@pytest.mark.parametrize("target", [(11, 12), (10, 11), (9, 7), (1, 1)], ids=str)
def test_target_shape_replaces_pad_and_adj(target):
    y = check(deconv, X, WEIGHT, BIAS, stride=2, pad=1, adj=1, target_shape=target)
    assert y.shape[2:] == target
    check_layouts(deconv, X, WEIGHT, stride=2, target_shape=target)


def test_adj_may_be_under_the_dilation():
    assert deconv([[[1, 2]]], [[[1, 10]]], dilate=2, adj=1).tolist() == [[[1, 2, 10, 20, 0]]]
    assert deconv([[[1, 2]]], [[[1, 10]]], dilate=2, target_shape=3).tolist() == [[[2, 10, 20]]]


def test_target_shape_of_zeros_is_unset():
    assert_same(deconv(X, WEIGHT, pad=1, target_shape=(0, 0)), deconv(X, WEIGHT, pad=1))


@pytest.mark.parametrize(
    ("argument", "options"),
    [
        ("adj", {"adj": 1}),
        ("adj", {"stride": 2, "dilate": 3, "adj": 3}),
        ("adj", {"stride": 2, "adj": (0, 2)}),
        ("adj", {"stride": 2, "adj": -1}),
        ("adj", {"stride": 2, "adj": (1, 1, 1)}),
        ("adj", {"stride": 2, "adj": 2**32}),
        ("pad", {"pad": 4}),
        ("pad", {"pad": 2**63 - 1}),
        ("target_shape", {"target_shape": (8, 7)}),
        ("target_shape", {"target_shape": (6, 7)}),
        ("target_shape", {"target_shape": (7,)}),
        ("target_shape", {"target_shape": (-1, 7)}),
        ("target_shape", {"target_shape": (-(2**63), 7)}),
        ("target_shape", {"target_shape": (2**32 + 7, 7)}),
    ],
    ids=str,
)
def test_bad_options(argument, options):
    refuses(ValueError, argument, deconv, X, WEIGHT, **options)


@pytest.mark.parametrize("name", ["stride", "dilate"])
@pytest.mark.parametrize("value", [2**28, 2**31, 2**32, 2**62, 2**63 - 1])
def test_result_too_large(name, value):
    with pytest.raises((ValueError, MemoryError), match=r"^deconvolution"):
        deconv(X, WEIGHT, **{name: value})
