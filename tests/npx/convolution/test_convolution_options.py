"""The options and checks that convolution and deconvolution share."""

import numpy as np
import pytest
from convolutions import check_shape, operands
from helpers import assert_same, check, normal, refuses

from opsmith import npx

both = pytest.mark.parametrize(
    "op", [npx.convolution, npx.deconvolution], ids=lambda op: op.__name__
)
# As many filters as channels, so that the operands suit both operators.
X, WEIGHT, BIAS = operands(npx.convolution, (2, 4, 7, 8), 4, (3, 2))


@both
def test_sizes_may_be_repeated(op):
    y = op(X, WEIGHT, BIAS, kernel=(3, 2), num_filter=4, no_bias=False, layout="NCHW")
    assert_same(y, check(op, X, WEIGHT, BIAS))


@both
def test_no_bias_ignores_the_bias(op):
    assert_same(op(X, WEIGHT, BIAS, no_bias=True), check(op, X, WEIGHT))


@both
@pytest.mark.parametrize("name", ["stride", "dilate", "pad"])
@pytest.mark.parametrize("two", [2, np.int32(2), [2, 2], (np.int64(2), 2)], ids=repr)
def test_spellings_of_a_per_axis_option(op, name, two):
    assert_same(op(X, WEIGHT, **{name: two}), check(op, X, WEIGHT, **{name: (2, 2)}))


@both
def test_tuning_options_change_nothing(op):
    y = op(X, WEIGHT, workspace=1, cudnn_tune="fastest", cudnn_off=True)
    assert_same(y, op(X, WEIGHT))


@both
@pytest.mark.parametrize(
    ("shape", "filters"), [((0, 64, 9, 9), 64), ((2, 3, 9, 9), 0), ((2, 0, 9, 9), 3)], ids=str
)
def test_empty(op, shape, filters):
    check_shape(op, shape, filters, (3, 3))


@both
@pytest.mark.parametrize(
    ("error", "argument", "changes"),
    [
        (ValueError, "data", {"data": normal(2, 4), "weight": normal(4, 4)}),
        (ValueError, "data", {"data": normal(*[1] * 6), "weight": normal(*[1] * 6)}),
        (TypeError, "data", {"data": None}),
        (TypeError, "weight", {"weight": None}),
        (ValueError, "weight", {"weight": normal(4, 4, 3)}),
        (ValueError, "weight", {"weight": normal(3, 3, 3, 2)}),
        (ValueError, "weight|kernel", {"weight": normal(4, 4, 0, 2)}),
        (ValueError, "bias", {"bias": normal(3)}),
        (ValueError, "bias", {"bias": normal(4, 1)}),
        (ValueError, "bias", {"bias": np.array(1.0)}),
        (ValueError, "bias|no_bias", {"no_bias": False}),
        (ValueError, "kernel", {"kernel": (2, 3)}),
        (ValueError, "kernel", {"kernel": 3}),
        (ValueError, "kernel", {"kernel": (3, 2, 1)}),
        (ValueError, "num_filter", {"num_filter": 5}),
        (ValueError, "num_filter", {"num_filter": 2**32 + 4}),
        (ValueError, "num_group", {"num_group": 0}),
        (ValueError, "num_group", {"num_group": -1}),
        (ValueError, "num_group|weight", {"num_group": 3}),
        (ValueError, "num_group|weight", {"num_group": 2**32 + 1}),
        (ValueError, "num_group|weight", {"num_group": 2**62 + 1}),
        (TypeError, "num_group", {"num_group": 1.0}),
        (ValueError, "layout", {"layout": "NCW"}),
        (ValueError, "layout", {"layout": "HWCN"}),
        (ValueError, "stride", {"stride": 0}),
        (ValueError, "stride", {"stride": (1, -1)}),
        (ValueError, "stride", {"stride": (1, 1, 1)}),
        (ValueError, "stride", {"stride": (1,) * 100}),
        (ValueError, "stride", {"stride": 2**64 + 1}),
        (TypeError, "stride", {"stride": 1.5}),
        (TypeError, "stride", {"stride": (1, None)}),
        (TypeError, "stride", {"stride": "11"}),
        (ValueError, "dilate", {"dilate": 0}),
        (ValueError, "dilate", {"dilate": -(2**63)}),
        (ValueError, "pad", {"pad": -1}),
        (ValueError, "pad", {"pad": (1,)}),
    ],
)
def test_bad_arguments(op, error, argument, changes):
    refuses(error, argument, op, **{"data": X, "weight": WEIGHT} | changes)


def test_filters_must_divide_into_the_groups():
    refuses(ValueError, "num_group|weight", npx.convolution, X, normal(3, 2, 1, 1), num_group=2)


@pytest.mark.parametrize("dilate", [4, 2**31, 2**32 + 1, 2**62, 2**63 - 1])
def test_kernel_must_fit_the_padded_data(dilate):
    refuses(ValueError, "kernel|dilate|weight", npx.convolution, X, WEIGHT, dilate=dilate)


@pytest.mark.parametrize("pad", [2**28, 2**31, 2**32, 2**62, 2**63 - 1])
def test_result_too_large(pad):
    with pytest.raises((ValueError, MemoryError), match=r"^convolution"):
        npx.convolution(X, WEIGHT, pad=pad)


@pytest.mark.parametrize("groups", [1, 32])
@pytest.mark.parametrize("value", [10**6, 2**31 - 1, 2**32 + 1, 2**62, 2**63 - 1])
def test_huge_steps_are_right_or_refused(groups, value):
    x, weight, _ = operands(npx.convolution, (4, 32, 9, 9), 32, (3, 3), groups)
    centre = weight[..., 1:2, 1:2]
    for options, kernel, same in [
        ({"stride": value}, weight, {"stride": 9}),
        ({"dilate": value, "pad": value}, centre, {}),
    ]:
        try:
            got = npx.convolution(x, weight, num_group=groups, **options)
        except ValueError:
            continue
        want = npx.convolution(x, kernel, num_group=groups, **same)
        np.testing.assert_allclose(got, want, atol=1e-4)
