"""pooling."""

import numpy as np
import pytest
import reference
from helpers import (
    LENGTHS,
    assert_close,
    assert_same,
    channels_last,
    check,
    normal,
    positive,
    refuses,
)
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf, nan

from opsmith import npx, vjp

X = normal(2, 3, 6, 7)
KINDS = {
    "max": {"pool_type": "max"},
    "avg": {"pool_type": "avg"},
    "avg-inside": {"pool_type": "avg", "count_include_pad": False},
    "sum": {"pool_type": "sum"},
    "l1": {"pool_type": "lp", "p_value": 1},
    "l2": {"pool_type": "lp", "p_value": 2},
    "l3": {"pool_type": "lp", "p_value": 3},
}
WINDOWS = [
    ((2, 17, 31, 37), {"kernel": 3, "stride": 2, "pad": 1}),
    ((2, 17, 31, 37), {"kernel": 2, "stride": 2, "pooling_convention": "full"}),
    ((1, 3, 21, 70), {"kernel": 3, "pad": 1}),
    ((1, 5, 40, 75), {"kernel": (17, 35), "stride": (5, 9), "pad": (2, 3)}),
    ((1, 5, 9, 40), {"kernel": (1, 2), "stride": (4, 5), "pooling_convention": "full"}),
    ((1, 3, 4, 5), {"kernel": 2, "pad": 3}),
    ((1, 1, 70_001), {"kernel": 5, "stride": 3, "pooling_convention": "same"}),
    ((1, 9, 7, 8, 19), {"kernel": (2, 3, 4), "stride": (1, 2, 3), "pad": (1, 0, 2)}),
    ((2, 515, 7, 7), {"global_pool": True}),
    ((1, 83, 6, 9), {"kernel": 3, "pad": 1}),
    ((1, 19, 1001), {"kernel": 4, "stride": 3, "pad": 2, "pooling_convention": "full"}),
    ((1, 19, 50, 23), {"kernel": (7, 2), "stride": (2, 3), "pad": (3, 0)}),
    ((1, 9, 1, 5), {"kernel": 3, "stride": (1, 3), "pad": 2}),
    ((3, 3, 1001), {"kernel": 85, "stride": 9}),
    ((1, 2, 11, 1201), {"kernel": (3, 4), "stride": (2, 4), "pad": (1, 3)}),
    ((1, 1, 5, 6, 99), {"kernel": (2, 3, 7), "stride": (2, 1, 6), "pooling_convention": "full"}),
    ((1, 2, 2001), {"kernel": 2, "stride": 19}),
    ((1, 2, 3, 2001), {"kernel": (2, 600), "stride": (1, 700)}),
    ((1, 2, 203), {"kernel": 3, "stride": 5}),
    ((1, 3, 37, 41), {"global_pool": True}),
    ((1, 3, 5, 700), {"kernel": (3, 101), "stride": (2, 150), "pad": (1, 30)}),
    ((1, 2, 150, 151), {"global_pool": True}),
]

every_kind = pytest.mark.parametrize("kind", KINDS)


def data_for(kind, *shape, dtype="float32"):
    # Near a sum of zero, a cube root magnifies rounding errors without limit.
    return (positive if kind == "l3" else normal)(*shape, dtype=dtype)


def check_layouts(x, **options):
    check(npx.pooling, x, **options)
    check(npx.pooling, channels_last(x), layout=reference.CHANNELS_LAST[x.ndim - 2], **options)


@pytest.mark.usefixtures("every_target")
class TestValues:
    @every_kind
    def test_windows(self, kind, dtype):
        for shape, window in WINDOWS:
            check_layouts(data_for(kind, *shape, dtype=dtype), **window, **KINDS[kind])

    @pytest.mark.parametrize("kind", ["max", "avg-inside"])
    def test_every_width_and_channel_count(self, kind, dtype):
        for n in LENGTHS:
            for x in [normal(1, 2, 5, n, dtype=dtype), normal(1, n, 5, 4, dtype=dtype)]:
                # All negative, so that padding with zeros would show in a maximum.
                x = -np.abs(x)
                check_layouts(x, global_pool=True, **KINDS[kind])
                for stride in (1, 2, 3):
                    check_layouts(x, kernel=3, stride=stride, pad=1, **KINDS[kind])

    @pytest.mark.parametrize("kind", ["max", "avg"])
    @pytest.mark.parametrize("value", [nan, inf, -inf, 1e30], ids=str)
    def test_odd_value_stays_in_its_windows(self, kind, value):
        for n in LENGTHS:
            x = normal(1, 9, 3, n)
            x[0, 0, 0, 0] = x[0, 4, 1, n // 2] = x[0, -1, -1, -1] = value
            check_layouts(x, kernel=3, stride=2, pad=1, **KINDS[kind])
            check_layouts(x, kernel=(1, (n + 1) // 2), **KINDS[kind])
            check_layouts(x, global_pool=True, **KINDS[kind])
            check_layouts(x, kernel=2, stride=3, pad=1, **KINDS[kind])
            check_layouts(x[:, ::4], kernel=2, stride=3, pad=1, **KINDS[kind])

    def test_maximum_of_minus_infinities(self, dtype):
        for shape, window in WINDOWS:
            check_layouts(np.full(shape, -inf, dtype), **window)

    @given(kind=st.sampled_from(list(KINDS)), rank=st.integers(1, 3), data=st.data())
    def test_any_geometry(self, dtype, kind, rank, data):
        def per_axis(low, high):
            return data.draw(st.tuples(*[st.integers(low, high)] * rank))

        kernel, stride, pad = per_axis(1, 4), per_axis(1, 4), per_axis(0, 2)
        sizes = np.maximum(np.subtract(kernel, np.multiply(pad, 2)), 1) + per_axis(0, 24 // rank)
        x = data_for(kind, 2, data.draw(st.integers(1, 18)), *sizes, dtype=dtype)
        convention = data.draw(st.sampled_from(["valid", "full"]))
        window = {"kernel": kernel, "stride": stride, "pad": pad, "pooling_convention": convention}
        check_layouts(x, **window, **KINDS[kind])

    @pytest.mark.parametrize("kind", ["max", "avg", "avg-inside"])
    @pytest.mark.parametrize("rank", [1, 2, 3])
    def test_against_pytorch(self, kind, rank, torch):
        x = normal(2, 5, *(10, 13, 20)[-rank:])
        pool = getattr(torch.nn.functional, f"{kind[:3]}_pool{rank}d")
        theirs = {"count_include_pad": False} if kind == "avg-inside" else {}
        for convention in ("valid", "full"):
            want = pool(torch.from_numpy(x), 3, 2, 1, ceil_mode=convention == "full", **theirs)
            window = {"kernel": 3, "stride": 2, "pad": 1, "pooling_convention": convention}
            assert_close(npx.pooling(x, **window, **KINDS[kind]), want.numpy(), atol=1e-6)


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize(("shape", "layout"), [((1, 1, 2**25), "NCW"), ((1, 2**25, 2), "NWC")])
def test_mean_of_more_ones_than_float32_can_count(shape, layout):
    y = npx.pooling(np.ones(shape, "float32"), pool_type="avg", global_pool=True, layout=layout)
    assert np.unique(y).tolist() == [1]


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize(("shape", "layout"), [((1, 2, 2**19), "NCW"), ((1, 2**19, 2), "NWC")])
def test_long_sums_do_not_drift(shape, layout):
    y = npx.pooling(
        np.full(shape, 0.1, "float32"), pool_type="avg", global_pool=True, layout=layout
    )
    assert_close(y.ravel(), [0.1, 0.1], rtol=1e-5)


def test_defaults_are_max_and_a_stride_of_one():
    assert_same(npx.pooling(np.array([[[1.0, 3, 2, 0]]]), kernel=2), np.array([[[3.0, 3, 2]]]))


@every_kind
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_window_that_misses_the_data(kind, dtype):
    x = np.ones((1, 1, 4), dtype)
    y = npx.pooling(x, kernel=1, stride=2, pooling_convention="full", **KINDS[kind])
    assert_same(y, np.array([[[1, 1, np.finfo(dtype).min if kind == "max" else 0]]], dtype))


def test_average_counts_padding_but_not_the_overhang():
    x = np.array([[[3.0, 3, 3, 6]]])
    y = npx.pooling(x, kernel=3, stride=2, pad=1, pool_type="avg", pooling_convention="full")
    assert_close(y, [[[2, 4, 3]]], rtol=1e-15)


@pytest.mark.parametrize(("p_value", "want"), [(1, -3), (2, 5**0.5), (3, -(9 ** (1 / 3)))])
def test_lp_takes_no_absolute_value(p_value, want):
    y = npx.pooling(np.array([[[-1.0, -2.0]]]), kernel=2, pool_type="lp", p_value=p_value)
    assert_close(y, [[[want]]], rtol=1e-15)


def test_global_pool_ignores_the_window():
    y = npx.pooling(X, kernel=(9, 9), stride=2, pad=1, pool_type="avg", global_pool=True)
    assert_same(y, check(npx.pooling, X, pool_type="avg", global_pool=True))


@pytest.mark.parametrize("shape", [(0, 3, 4, 4), (2, 0, 4, 4)])
def test_empty(shape):
    check_layouts(normal(*shape), kernel=2)
    check_layouts(normal(*shape), global_pool=True, pool_type="avg")


@pytest.mark.parametrize(
    ("error", "argument", "changes"),
    [
        (ValueError, "data", {"data": normal(2, 3)}),
        (ValueError, "data", {"data": normal(*[2] * 6)}),
        ((TypeError, ValueError), "kernel", {"kernel": None}),
        (ValueError, "kernel", {"kernel": 0}),
        (ValueError, "kernel", {"kernel": (2, -2)}),
        (ValueError, "kernel", {"kernel": (2, 2, 2)}),
        (ValueError, "kernel", {"kernel": (7, 2)}),
        (ValueError, "kernel", {"kernel": 2**32 + 2}),
        (ValueError, "kernel", {"kernel": 2**64 + 2}),
        (TypeError, "kernel", {"kernel": 2.5}),
        (ValueError, "stride", {"stride": 0}),
        (ValueError, "stride", {"stride": -1}),
        (ValueError, "pad", {"pad": -1}),
        (ValueError, "pool_type", {"pool_type": "min"}),
        (ValueError, "p_value", {"pool_type": "lp"}),
        (ValueError, "p_value", {"pool_type": "lp", "p_value": 0}),
        (ValueError, "p_value", {"pool_type": "lp", "p_value": 4}),
        (ValueError, "pooling_convention", {"pooling_convention": "floor"}),
        (ValueError, "pooling_convention", {"pooling_convention": "same"}),
        (ValueError, "pad", {"data": normal(1, 2, 9), "pooling_convention": "same", "pad": 1}),
        (ValueError, "layout", {"layout": "NWC"}),
        (ValueError, "layout", {"layout": "nchw?"}),
    ],
)
def test_bad_arguments(error, argument, changes):
    refuses(error, argument, npx.pooling, **{"data": X, "kernel": 2} | changes)


@pytest.mark.parametrize("pad", [2**28, 2**31, 2**32, 2**62, 2**63 - 1])
def test_result_too_large(pad):
    with pytest.raises((ValueError, MemoryError), match=r"^pooling"):
        npx.pooling(X, kernel=2, pad=pad)


@pytest.mark.parametrize("value", [2**31 - 1, 2**32 + 1, 2**62, 2**63 - 1])
def test_huge_windows_are_right_or_refused(value):
    for options, same in [
        ({"kernel": 2, "stride": value}, {"kernel": 2, "stride": 9}),
        ({"kernel": value, "stride": value, "pad": value // 2}, {"global_pool": True}),
    ]:
        try:
            got = npx.pooling(X, **options)
        except ValueError:
            continue
        assert_same(got, npx.pooling(X, **same))


def test_ceil_drops_the_window_that_full_keeps():
    x = np.float32([[[1, 2, 3, 4, 5]]])
    assert npx.pooling(x, 2, 2, 1, "max", "full").tolist() == [[[1, 3, 5, np.finfo("f").min]]]
    assert npx.pooling(x, 2, 2, 1, "max", "ceil").tolist() == [[[1, 3, 5]]]


@pytest.mark.usefixtures("every_isa")
@given(
    sizes=st.tuples(st.integers(4, 12), st.integers(4, 12)),
    kernel=st.integers(1, 4),
    stride=st.integers(1, 5),
    pad=st.integers(0, 2),
    kind=st.sampled_from(["max", "avg", "avg of the data"]),
)
def test_ceil_is_pytorchs(torch, sizes, kernel, stride, pad, kind):
    x, window = normal(2, 3, *sizes, dtype="float64"), (kernel, stride, min(pad, kernel // 2))
    options = {} if kind == "max" else {"count_include_pad": kind == "avg"}
    leaf = torch.tensor(x, requires_grad=True)
    theirs = getattr(torch.nn.functional, f"{kind[:3]}_pool2d")
    want = theirs(leaf, *window, ceil_mode=True, **options)
    got, pullback = vjp(npx.pooling, x, *window, kind[:3], "ceil", **options)
    assert_close(got, want.detach(), atol=1e-14)
    assert_close(pullback(got)[0], torch.autograd.grad(want, leaf, want)[0], atol=1e-14)
