"""Channels-last depthwise layers, at the edges of their tiles, tables and vectors."""

import itertools

import numpy as np
import pytest
from helpers import assert_same, check, normal, planted
from methods import last_method
from numpy import inf, nan

import opsmith
from opsmith import npx

pytestmark = pytest.mark.usefixtures("every_target")
every_kernel = pytest.mark.parametrize(
    ("kernel", "stride"), list(itertools.product([3, 5], [1, 2]))
)


def layer(shape, kernel, stride, pad):
    channels = shape[-1]
    args = [normal(*shape), normal(channels, kernel, kernel, 1, seed=1), normal(channels, seed=2)]
    return args, {"stride": stride, "pad": pad, "num_group": channels, "layout": "NHWC"}


def misaligned(array, floats):
    """Return a copy that starts so many floats into a cache line."""
    room = np.empty(array.size + 32, array.dtype)
    start = -room.ctypes.data // 4 % 16 + floats
    room[start : start + array.size] = array.ravel()
    return room[start : start + array.size].reshape(array.shape)


@every_kernel
def test_every_width_and_padding(kernel, stride):
    for windows, pad in zip([*range(4, 20), 112, 113, 230], itertools.cycle([1, 0, 2, (6, 3)])):
        width = (windows - 1) * stride + kernel - 2 * np.broadcast_to(pad, 2)[1]
        args, options = layer(
            (2, kernel + windows % 4, width, 16 + windows % 3), kernel, stride, pad
        )
        residual = normal(*check(npx.convolution, *args, **options).shape, seed=3)
        assert last_method("convolution") == "tiled_depthwise"
        check(npx.convolution, *args, **options, activation="tanh", residual=residual)


@every_kernel
def test_alignment_and_preparing_change_no_bit(kernel, stride):
    (x, weight, bias), options = layer((1, 13, 17, 144), kernel, stride, kernel // 2)
    want = check(npx.convolution, x, weight, bias, **options, activation="relu6")
    for floats, given in itertools.product([0, 1, 4, 15], [weight, opsmith.prepare(weight)]):
        got = npx.convolution(misaligned(x, floats), given, bias, **options, activation="relu6")
        assert_same(got, want)


@every_kernel
def test_special_values_stay_in_their_windows(kernel, stride):
    (x, weight, bias), options = layer((1, 9, 15, 20), kernel, stride, 1)
    x = planted(x, (0, [0, 4, 8], [0, 7, 14], [0, 9, 19]), [inf, nan, -inf])
    check(npx.convolution, x, planted(weight, (5, 0, 0), inf), bias, **options)


def test_slices_of_a_volume():
    options = {"pad": (0, 1, 1), "num_group": 17, "layout": "NDHWC"}
    check(npx.convolution, normal(2, 3, 5, 9, 17), normal(17, 1, 3, 3, 1), **options)
    assert last_method("convolution") == "tiled_depthwise"
