"""Uneven padding, dilation and indices, by every method, against PyTorch on padded data."""

from functools import partial

import numpy as np
import pytest
import tolerance
from helpers import assert_close, assert_same, channels_last, normal, refuses
from hypothesis import given
from hypothesis import strategies as st
from methods import METHODS
from numpy import inf, nan
from padded import as_pairs, by_each_method, layouts, pads, spans_of, with_padding

from opsmith import npx, vjp

X = normal(2, 3, 6, 7)
KINDS = [
    {"pool_type": "max"},
    {"pool_type": "avg"},
    {"pool_type": "avg", "count_include_pad": False},
    {"pool_type": "sum"},
    {"pool_type": "lp", "p_value": 2},
]
# Shape, kernel, stride, dilation, padding and convention. Between them they reach every method.
WINDOWS = [
    ((1, 17, 30, 36), (3, 3), 2, 1, "same", "full"),
    ((1, 17, 70, 61), (3, 2), (1, 2), (2, 3), ((0, 3), (2, 1)), "ceil"),
    ((1, 17, 11, 21), (4, 4), 1, (2, 1), "same_lower", "valid"),
    ((2, 3, 41), (8,), 8, 1, ((0, 3),), "valid"),
    ((1, 9, 300), (3,), 5, 7, ((9, 0),), "full"),
    ((1, 3, 4, 5), (2, 2), 1, (1, 6), ((0, 5), (3, 2)), "valid"),
    ((1, 3, 5, 3, 1), (2, 3, 1), 1, 1, ((0, 1), (0, 0), (0, 0)), "valid"),
    ((1, 3, 2, 9), (3, 3), 2, 1, ((0, 0), (0, 0)), "ceil"),
]


def by_pytorch(torch, x, kernel, stride, dilate, pad, convention, kind):
    """Return the result, and the indices that `max` has."""
    sizes, spans = np.array(x.shape[2:]), spans_of(kernel, dilate)
    pairs, rank = as_pairs(pad, sizes, spans, stride), len(kernel)
    slack = sizes + pairs.sum(1) - spans
    last = slack // stride if convention == "valid" or isinstance(pad, str) else -(-slack // stride)
    if convention == "ceil":
        last -= last * stride >= sizes + pairs[:, 0]
    overhang = (last * stride - slack)[:, None] * [0, 1]

    def padded(tensor, padding, beyond):
        return with_padding(torch, with_padding(torch, tensor, pairs, padding), overhang, beyond)

    def total(tensor, padding=0):
        ones = torch.ones(tensor.shape[1], 1, *kernel, dtype=x.dtype)
        convolve = getattr(torch, f"conv{rank}d")
        return convolve(padded(tensor, padding, 0), ones, None, stride, 0, dilate, len(ones))

    ones = torch.ones(1, 1, *sizes, dtype=x.dtype)
    meets_data = total(ones) > 0
    if kind["pool_type"] == "max":
        pool = getattr(torch.nn.functional, f"max_pool{rank}d")
        y, at = pool(padded(x, -inf, -inf), kernel, stride, 0, dilate, return_indices=True)
        numbers = padded(torch.arange(sizes.prod()).reshape(*sizes), -1, -1)
        return y, numbers.flatten()[at].numpy()
    if kind["pool_type"] == "avg":
        return total(x) / total(ones, int(kind.get("count_include_pad", 1))).clamp(min=1), None
    if kind["pool_type"] == "sum":
        return total(x), None
    return total(x * x).where(meets_data, 1).sqrt() * meets_data, None


def check_window(torch, shape, kernel, stride, dilate, pad, convention, kind, dtype="float32"):
    """Check the result and the gradient in both layouts. Return the methods that ran."""
    x = normal(*shape, dtype=dtype)
    leaf = torch.from_numpy(x).double().requires_grad_()
    y, indices = by_pytorch(torch, leaf, kernel, stride, dilate, pad, convention, kind)
    grad = normal(*y.shape, dtype=dtype, seed=9)
    of_data = torch.autograd.grad(y, leaf, torch.from_numpy(grad).double())[0].numpy()
    want = np.maximum(y.detach().numpy(), np.finfo(dtype).min)
    options = {"kernel": kernel, "stride": stride, "dilate": dilate, "pad": pad, **kind}
    allowed, ran = tolerance.SUM * np.finfo(dtype).eps * np.prod(kernel), set()
    for layout, lay in layouts(len(kernel)):
        call = options | {"pooling_convention": convention, "layout": layout}
        results = by_each_method("pooling", partial(npx.pooling, lay(x), **call))
        for got in results.values():
            assert_close(got, lay(want), atol=allowed if indices is None else 0)
        pullback = vjp(npx.pooling, lay(x), **call)[1]
        gradients = by_each_method("pooling_gradient", partial(pullback, lay(grad)))
        for (got,) in gradients.values():
            assert_close(got, lay(of_data), atol=allowed)
        ran |= {*results, *gradients}
        if indices is not None:
            (values, found), pullback = vjp(npx.pooling, lay(x), return_indices=True, **call)
            assert_same(values, lay(want).astype(dtype))
            assert_same(found, lay(indices))
            assert_close(pullback(lay(grad))[0], lay(of_data), atol=allowed)
    return ran


@pytest.mark.usefixtures("every_target")
def test_every_method(torch):
    ran = [check_window(torch, *window, kind) for window in WINDOWS for kind in KINDS]
    assert set().union(*ran) == {*METHODS["pooling"], *METHODS["pooling_gradient"]}


@st.composite
def windows(draw):
    rank = draw(st.integers(1, 3))

    def per_axis(low, high):
        return draw(st.tuples(*[st.integers(low, high)] * rank))

    kernel, stride = per_axis(1, 9 // rank), per_axis(1, 4)
    dilate, pad = per_axis(1, draw(st.sampled_from([1, 4]))), draw(pads(rank))
    smallest = 1 if isinstance(pad, str) else spans_of(kernel, dilate) - np.sum(pad, axis=1)
    sizes = np.maximum(smallest, 1) + per_axis(0, {1: 300, 2: 40, 3: 6}[rank])
    convention = draw(st.sampled_from(["valid", "full", "ceil"]))
    return (2, draw(st.integers(1, 19)), *sizes), kernel, stride, dilate, pad, convention


@pytest.mark.usefixtures("every_isa")
@given(window=windows(), kind=st.sampled_from(KINDS))
def test_any_geometry(torch, dtype, window, kind):
    check_window(torch, *window, kind, dtype)


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("values", [[0, -0.0, 1], [0, 1, nan, inf], [-inf, -inf, -inf, 0]], ids=str)
def test_ties_fall_as_in_pytorch(torch, dtype, values):
    x = np.random.default_rng(0).choice(values, (1, 70, 9, 75)).astype(dtype)
    for kernel, stride, pad, dilate in [
        (3, 1, 1, 1),
        (2, 2, 0, 1),
        (3, (2, 9), 1, 1),
        (3, 3, 1, 2),
        ((9, 75), 1, 0, 1),
    ]:
        theirs = torch.nn.functional.max_pool2d(
            torch.from_numpy(x), kernel, stride, pad, dilate, ceil_mode=True, return_indices=True
        )
        want, indices = (each.numpy() for each in theirs)
        for layout, lay in layouts(2):
            options = {"dilate": dilate, "layout": layout, "return_indices": True}
            got, found = npx.pooling(lay(x), kernel, stride, pad, "max", "ceil", **options)
            assert_same(got, lay(want))
            assert_same(np.signbit(got), np.signbit(lay(want)))
            assert_same(found, lay(indices))


def test_global_indices():
    _, found = npx.pooling(X, global_pool=True, dilate=2, return_indices=True)
    assert_same(found, X.reshape(2, 3, -1).argmax(-1)[..., None, None])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_window_that_misses_the_data_has_no_index(dtype):
    x, out = np.ones((1, 1, 1), dtype), np.empty((1, 1, 2), dtype)
    y, found = npx.pooling(x, 2, pad=[(1, 2)], dilate=2, return_indices=True, out=out)
    assert y is out
    assert_same(y, np.array([[[np.finfo(dtype).min, 1]]], dtype))
    assert_same(found, np.array([[[-1, 0]]]))


def test_indices_of_an_empty_batch():
    y, found = npx.pooling(X[:0], 2, return_indices=True)
    assert (y.shape, found.shape, found.dtype) == ((0, 3, 5, 6), (0, 3, 5, 6), np.int64)


@pytest.mark.parametrize("value", [2**31 + 1, 2**57])
def test_huge_dilation_leaves_the_centre(value):
    assert_same(npx.pooling(X, 3, pad="same", dilate=value), X)
    y, found = npx.pooling(X, 3, pad="same", dilate=value, return_indices=True)
    assert_same(y, X)
    assert_same(found[1, 2].ravel(), np.arange(42))


def test_transposed_and_lazy_data():
    x, da = normal(2, 16, 24, 25), pytest.importorskip("dask.array")
    options = {"kernel": 3, "dilate": 2, "pad": ((0, 1), (2, 0))}
    want = npx.pooling(x, **options, return_indices=True)
    for data in (np.moveaxis(channels_last(x), -1, 1), da.from_array(x, (1, 5, 24, 25))):
        assert_same(np.asarray(npx.pooling(data, **options)), want[0])
        for got, each in zip(npx.pooling(data, **options, return_indices=True), want, strict=True):
            assert_same(np.asarray(got), each)


@pytest.mark.parametrize(
    ("error", "argument", "changes"),
    [
        (ValueError, "dilate", {"dilate": 0}),
        (ValueError, "dilate", {"dilate": 6}),
        (ValueError, "dilate", {"dilate": (1, 1, 1)}),
        (ValueError, "dilate", {"dilate": 2**57, "kernel": 2**57}),
        (TypeError, "dilate", {"dilate": 1.5}),
        (TypeError, "return_indices", {"return_indices": "yes"}),
        (ValueError, "return_indices", {"return_indices": True, "pool_type": "avg"}),
        (ValueError, "kernel", {"kernel": 8, "stride": 2, "pooling_convention": "ceil"}),
        (ValueError, "pad", {"data": X[0], "pooling_convention": "same", "pad": "same"}),
        (ValueError, "pad", {"data": X[0], "pooling_convention": "same", "pad": [(0, 1)]}),
    ],
)
def test_bad_arguments(error, argument, changes):
    refuses(error, argument, npx.pooling, **{"data": X, "kernel": 2} | changes)
