"""float32 3x3 convolutions wide enough for Winograd, which mixes the values of a 6x6 tile."""

import numpy as np
import pytest
import reference
from convolutions import check_layouts, check_shape, operands
from helpers import assert_close, assert_same, channels_last, normal, planted, refuses
from hypothesis import given, settings
from hypothesis import strategies as st
from methods import forcing, last_method
from numpy import inf, nan

import opsmith
from opsmith import npx

pytestmark = pytest.mark.usefixtures("every_target")

conv = npx.convolution
X, WEIGHT, BIAS = operands(conv, (2, 65, 14, 19), 67, (3, 3))
SPIKES = [inf, -inf, nan, 1e7, -1e20, 1e36]


@pytest.fixture(params=[None, "winograd"], ids=["chosen", "forced"])
def _also_forced(request):
    """Unless it is forced, Winograd gives way on operands that would need many repairs."""
    with forcing("convolution", request.param):
        yield


also_forced = pytest.mark.usefixtures("_also_forced")


@pytest.mark.parametrize(
    ("shape", "filters", "options"),
    [
        ((1, 16, 32, 32), 16, {"pad": 1}),
        ((1, 64, 56, 56), 64, {"pad": 1}),
        ((1, 512, 7, 7), 128, {"pad": 1}),
        ((1, 257, 14, 14), 131, {"pad": 1}),
        ((5, 33, 9, 10), 47, {}),
        ((1, 64, 1, 1), 64, {"pad": 1}),
        ((1, 64, 3, 301), 17, {}),
        ((1, 17, 301, 3), 64, {}),
        ((2, 130, 13, 15), 66, {"pad": 1, "num_group": 2}),
        ((1, 51, 21, 18), 57, {"pad": (0, 2), "num_group": 3}),
    ],
    ids=str,
)
@also_forced
def test_layer(shape, filters, options):
    check_shape(conv, shape, filters, (3, 3), **options)


@pytest.mark.parametrize("pad", [0, 1, 2, 3, (3, 0)], ids=str)
def test_every_tile_remainder(pad):
    for size in range(4):
        check_shape(conv, (1, 64, 16 + size, 21 - size), 33, (3, 3), pad=pad)


@settings(max_examples=12)
@given(
    shape=st.tuples(st.integers(1, 3), st.integers(16, 80), st.integers(3, 24), st.integers(3, 24)),
    filters=st.integers(16, 80),
    pad=st.tuples(st.integers(0, 3), st.integers(0, 3)),
)
def test_any_shape(shape, filters, pad):
    check_shape(conv, shape, filters, (3, 3), pad=pad)


@pytest.mark.parametrize("value", SPIKES, ids=str)
@also_forced
def test_spike_in_the_data_stays_in_its_windows(value):
    # The first and last element, a corner that four tiles share, and a tile's middle.
    x = X.copy()
    x[0, 0, 0, 0] = x[-1, -1, -1, -1] = x[0, 31, 7, 12] = x[1, 64, 5, 2] = value
    check_layouts(conv, x, WEIGHT, BIAS, pad=1)


@pytest.mark.parametrize("value", SPIKES, ids=str)
@also_forced
def test_spike_in_a_weight_stays_in_its_filter(value):
    weight = WEIGHT.copy()
    weight[0, 0, 0, 0] = weight[-1, -1, -1, -1] = weight[33, 20, 1, 1] = value
    check_layouts(conv, X, weight, BIAS, pad=1)


@pytest.mark.parametrize("value", [1e4, 1e6, 1e20])
@also_forced
def test_spike_hidden_by_a_large_channel_stays_in_its_windows(value):
    x = planted(planted(X, np.s_[:, 0], value), (0, 1, 5, 5), value)
    weight = planted(WEIGHT, np.s_[:, 0], 0)
    want = reference.convolution(x, weight, pad=1)
    outside = planted(np.ones(want.shape, bool), np.s_[0, :, 4:7, 4:7], False)
    bound = {"rtol": 1e-3, "atol": 1e-3 * np.median(np.abs(want))}
    assert_close(conv(x, weight, pad=1)[outside], want[outside], **bound)


@also_forced
def test_spike_in_a_weight_that_meets_only_zeros():
    x = planted(X, np.s_[:, 5, :, 3:], 0)
    check_layouts(conv, x, planted(WEIGHT, (9, 5, 0, 0), 1e20), pad=1)


@pytest.mark.parametrize("value", [1e1, 1e2, 1e3, 1e4, 1e5, 1e6])
@also_forced
def test_no_size_of_spike_spoils_its_neighbours(value):
    # Some spikes lie just under the size at which a tile is recomputed, whatever that is.
    x = planted(X, np.s_[0, :, 7, 12], value * X[0, :, 7, 12])
    want = reference.convolution(x, WEIGHT, pad=1)
    bound = {"rtol": 1e-3, "atol": 1e-3 * np.median(np.abs(want))}
    outside = planted(np.ones(want.shape, bool), np.s_[0, :, 6:9, 11:14], False)
    assert_close(conv(x, WEIGHT, pad=1)[outside], want[outside], **bound)
    y = conv(channels_last(x), channels_last(WEIGHT), pad=1, layout="NHWC")
    assert_close(np.moveaxis(y, -1, 1)[outside], want[outside], **bound)


@also_forced
def test_infinities_of_both_signs_and_zero_weights():
    x = planted(planted(X, (0, 3, 6, 6), inf), (0, 40, 7, 7), -inf)
    check_layouts(conv, x, planted(WEIGHT, np.s_[::2, :, 1], 0), pad=1)


def test_odd_bias():
    check_layouts(conv, X, WEIGHT, planted(BIAS, [0, 1, -1], [inf, 1e30, nan]), pad=1)


@also_forced
def test_spike_with_groups():
    x, weight, bias = operands(conv, (1, 128, 13, 13), 64, (3, 3), num_group=2)
    x[0, 70, 4, 4], weight[3, 3, 0, 0] = nan, inf
    check_layouts(conv, x, weight, bias, pad=1, num_group=2)


@pytest.mark.parametrize(
    ("data", "weight"), [(5e37, 1e-3), (1e-3, 5e37), (1e18, 5e17), (1e-30, 1e30), (1e30, 1e-30)]
)
@also_forced
def test_sums_that_fit_do_not_overflow_on_the_way(data, weight):
    check_layouts(conv, X * np.float32(data), WEIGHT * np.float32(weight), pad=1)


@also_forced
def test_sums_that_overflow_are_infinite():
    x, weight = np.abs(X) * np.float32(1e30), np.abs(WEIGHT) * np.float32(1e10)
    assert np.isposinf(conv(x, weight, pad=1)).all()


@also_forced
def test_sparse_data_with_a_large_mean():
    check_layouts(conv, np.maximum(X, 0) * 100, WEIGHT + 1, BIAS, pad=1)


def test_against_pytorch(torch):
    want = torch.conv2d(*(torch.from_numpy(a).double() for a in (X, WEIGHT, BIAS)), padding=1)
    assert_close(conv(X, WEIGHT, BIAS, pad=1), want.numpy(), atol=5e-5 * want.abs().max().item())


@pytest.mark.parametrize(
    ("shape", "depth", "options"),
    [
        ((2, 17, 4, 9, 10), 3, {"pad": 1}),
        ((1, 70, 3, 6, 5), 3, {"pad": (2, 1, 0)}),
        ((1, 16, 5, 8, 8), 1, {"pad": (0, 1, 1), "stride": (2, 1, 1)}),
        ((1, 16, 1, 8, 8), 1, {"pad": 1}),
        ((1, 40, 7, 7, 9), 2, {"pad": 1, "dilate": (3, 1, 1), "num_group": 2}),
        ((1, 16, 8, 8, 8), 7, {"pad": 1}),
        ((1, 16, 8, 8, 8), 8, {"pad": 1}),
    ],
    ids=str,
)
def test_volume(shape, depth, options):
    with forcing("convolution", "winograd" if depth <= 7 else None):
        check_shape(conv, shape, 34, (depth, 3, 3), **options)


@pytest.mark.parametrize("value", SPIKES, ids=str)
def test_spike_in_a_volume(value):
    x, weight, bias = operands(conv, (2, 18, 4, 7, 9), 19, (3, 3, 3))
    spiked = planted(planted(x, (0, 0, 0, 0, 0), value), (1, 17, 2, 3, 4), value)
    for arrays in ([spiked, weight, bias], [x, planted(weight, (5, 3, 0, 1, 2), value), bias]):
        with forcing("convolution", "winograd"):
            check_layouts(conv, *arrays, pad=1)
        # Left to itself, it gives way in so small a volume.
        assert_same(conv(*arrays, pad=1), conv(*arrays, pad=1, method="direct"))


def test_volume_against_pytorch(torch):
    arrays = operands(conv, (2, 32, 5, 11, 13), 40, (3, 3, 3))
    want = torch.conv3d(*(torch.from_numpy(a).double() for a in arrays), padding=1)
    assert_close(conv(*arrays, pad=1), want.numpy(), atol=5e-5 * want.abs().max().item())


def with_black_pixels(x, share):
    return x * (np.random.default_rng(0).random((len(x), 1, *x.shape[2:])) >= share)


IDENTITY = planted(np.zeros_like(WEIGHT), np.s_[:, :, 1, 1], np.eye(*WEIGHT.shape[:2]))
AWKWARD = {
    "black pixels": (with_black_pixels(X, 0.05), WEIGHT),
    "few pixels": (with_black_pixels(X, 0.97), WEIGHT),
    "identity": (X, IDENTITY),
    "masked": (X, planted(WEIGHT, np.s_[:, :, 2], 0)),
    "half masked": (X, planted(WEIGHT, np.s_[::2, :, 2], 0)),
    "nan": (planted(X, np.s_[:, 7, ::5, ::5], nan), WEIGHT),
    "tiny data": (X * np.float32(1e-35), WEIGHT),
    "tiny products": (X * np.float32(1e-17), WEIGHT * np.float32(1e-17)),
}


@pytest.mark.parametrize(("x", "weight"), AWKWARD.values(), ids=AWKWARD)
def test_it_gives_way_where_most_outputs_would_be_repaired(x, weight):
    for args, layout in [((x, weight), None), (map(channels_last, (x, weight)), "NHWC")]:
        conv(*args, pad=1, layout=layout)
        assert last_method("convolution") != "winograd"
    assert_same(conv(x, weight, pad=1), conv(x, weight, pad=1, method="direct"))


@pytest.mark.parametrize(
    ("x", "weight"),
    [
        (np.maximum(X, 0), WEIGHT),
        (planted(X, 1, 0), WEIGHT),
        (X, planted(WEIGHT, np.s_[::2], 0)),
        (planted(X, (0, 0, 0, 0), nan), WEIGHT),
    ],
    ids=["relu", "black image", "dead filters", "one nan"],
)
def test_it_stays_where_few_would(x, weight):
    check_layouts(conv, x, weight, pad=1)
    assert last_method("convolution") == "winograd"


@pytest.mark.parametrize("name", list(AWKWARD)[:-2])
def test_repairs_are_right_and_the_same_on_any_threads(name):
    with forcing("convolution", "winograd"):
        check_layouts(conv, *AWKWARD[name], BIAS, pad=1)
        want = conv(*AWKWARD[name], pad=1)
        opsmith.set_num_threads(3)
        assert_same(conv(*AWKWARD[name], pad=1), want)


@also_forced
@pytest.mark.parametrize("in_data", [True, False])
def test_subnormals_count_beside_a_normal_channel(in_data):
    small, large = (1e-39, 1e15) if in_data else (1e15, 1e-39)
    x, weight = np.abs(X) * np.float32(small), np.abs(WEIGHT) * np.float32(large)
    x[:, 0], weight[:, 0] = (1, 0) if in_data else (0, 1)
    assert_close(conv(x, weight), reference.convolution(x, weight), rtol=1e-4)


def test_direct_gives_whole_numbers():
    x, weight = np.sign(X), np.sign(WEIGHT)
    y, pullback = opsmith.vjp(conv, x, weight, method="direct")
    assert (y == reference.convolution(x, weight)).all()
    grad = np.sign(normal(*y.shape))
    for_x, for_weight = pullback(grad)
    assert (for_x == reference.deconvolution(grad, weight)).all()
    assert (for_weight % 1 == 0).all()


def test_direct_on_dask():
    x, weight = np.sign(X), np.sign(WEIGHT)
    lazy = pytest.importorskip("dask.array").from_array(x, (1, -1, -1, -1))
    y = conv(lazy, weight, method="direct").compute(scheduler="sync")
    assert (y == reference.convolution(x, weight)).all()


def test_an_unknown_method_is_refused():
    refuses(ValueError, "method", conv, X, WEIGHT, method="winograd")
    refuses(TypeError, "method", conv, X, WEIGHT, method=1)
