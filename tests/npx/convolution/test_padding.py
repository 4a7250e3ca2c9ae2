"""`'same'` and uneven padding, by every method, against PyTorch on data that is padded by hand."""

from functools import partial

import numpy as np
import pytest
import tolerance
from convolutions import operands
from helpers import assert_close, assert_same, normal, refuses
from hypothesis import given
from hypothesis import strategies as st
from methods import METHODS
from padded import as_pairs, by_each_method, halves, layouts, pads, spans_of, with_padding

from opsmith import npx, prepare, vjp

conv, deconv = npx.convolution, npx.deconvolution
both_operators = pytest.mark.parametrize("op", [conv, deconv], ids=lambda op: op.__name__)
X, WEIGHT = normal(2, 3, 6, 7), normal(3, 3, 3, 2)
# Shape, filters, kernel and options. Between them they reach every method.
LAYERS = [
    ((2, 0, 4, 5), 3, (2, 2), {"pad": "same"}),
    ((1, 2, 2, 2), 3, (1, 4), {"pad": ((0, 0), (0, 2)), "stride": (2, 1)}),
    ((2, 3, 2, 3), 5, (2, 3), {"pad": ((0, 1), (0, 1)), "stride": 2}),
    ((1, 19, 12, 14), 19, (3, 3), {"pad": "same", "stride": 2, "num_group": 19}),
    ((1, 37, 9, 21), 37, (5, 5), {"pad": ((0, 7), (6, 1)), "num_group": 37}),
    ((1, 20, 13, 18), 128, (3, 3), {"pad": ((0, 2), (0, 9))}),
    ((1, 8, 9, 40), 8, (3, 3), {"pad": ((2, 0), (1, 2)), "num_group": 4}),
    ((1, 3, 3000), 2, (4,), {"pad": ((9, 0),), "dilate": 3}),
    ((1, 4, 5, 6, 7), 6, (2, 3, 3), {"pad": "same_lower"}),
]


def by_pytorch(torch, op, x, weight, pad, stride=1, dilate=1, num_group=1, adj=0):
    options = {"stride": stride, "dilation": dilate, "groups": num_group}
    sizes, spans = np.array(x.shape[2:]), spans_of(weight.shape[2:], dilate)
    if op is conv:
        padded = with_padding(torch, x, as_pairs(pad, sizes, spans, stride))
        return getattr(torch, f"conv{len(sizes)}d")(padded, weight, **options)
    y = getattr(torch, f"conv_transpose{len(sizes)}d")(x, weight, output_padding=adj, **options)
    if not isinstance(pad, str):
        return with_padding(torch, y, -np.array(pad))
    excess = y.shape[2:] - sizes * stride
    y = with_padding(torch, y, np.maximum(-excess, 0)[:, None] * [0, 1])
    return with_padding(torch, y, -halves(np.maximum(excess, 0), pad))


def check_layer(torch, op, shape, filters, kernel, options, dtype="float32"):
    """Check the result and the gradients in both layouts. Return the methods that ran."""
    x, weight, _ = operands(op, shape, filters, kernel, options.get("num_group", 1), dtype)
    if not x.size:  # PyTorch needs channels.
        assert_same(op(x, weight, **options), np.zeros((len(x), filters, *shape[2:]), dtype))
        return set(by_each_method(op.__name__, lambda: op(x, weight, **options)))
    leaves = [torch.from_numpy(array).double().requires_grad_() for array in (x, weight)]
    y = by_pytorch(torch, op, *leaves, **options)
    grad = normal(*y.shape, dtype=dtype, seed=9)
    gradients = torch.autograd.grad(y, leaves, torch.from_numpy(grad).double())
    wanted = [each.detach().numpy() for each in (y, *gradients)]
    ran = set()

    def check(choice, compute, want):
        for method, got in by_each_method(choice, compute).items():
            slack = tolerance.WINOGRAD if method in ("winograd", "flipped") else tolerance.SUM
            assert_close(got, want, atol=8 * slack * np.finfo(dtype).eps * (1 + abs(want).max()))
            ran.add(method)

    for layout, lay in layouts(len(kernel)):
        want, of_data, of_weight = map(lay, wanted)
        call = options | {"layout": layout}
        for each in (lay(weight), prepare(lay(weight))) if dtype == "float32" else [lay(weight)]:
            check(op.__name__, partial(op, lay(x), each, **call), want)
        pullbacks = [vjp(op, lay(x), lay(weight), argnums=i, **call)[1] for i in (0, 1)]
        to_data, to_weight = (partial(pull, back, lay(grad)) for back in pullbacks)
        for choice in ("data_gradient", "deconvolution") if op is conv else ["convolution"]:
            check(choice, to_data, of_data)
        check("weight_gradient", to_weight, of_weight)
    return ran


def pull(pullback, grad):
    return next(each for each in pullback(grad) if each is not None)


@pytest.mark.usefixtures("every_isa")
@both_operators
def test_every_method(torch, op):
    ran = set().union(*(check_layer(torch, op, *layer) for layer in LAYERS))
    if op is conv:  # It needs data that one window covers, and so only padding that none reaches.
        ran |= check_layer(torch, op, (2, 3, 4), 5, (4,), {"pad": ((0, 1),), "stride": 2})
    assert ran >= {*METHODS[op.__name__], *METHODS["weight_gradient"]}


@st.composite
def layers(draw, op):
    rank = draw(st.integers(1, 3))

    def per_axis(low, high):
        return draw(st.tuples(*[st.integers(low, high)] * rank))

    kernel, stride, dilate = per_axis(1, 6 - rank), per_axis(1, 3), per_axis(1, 2)
    if draw(st.booleans()):  # Chance would seldom give Winograd's geometry, or the tiles'.
        kernel, stride, dilate = (3,) * rank, (draw(st.integers(1, 2)),) * rank, (1,) * rank
    groups, channels, filters = draw(
        st.sampled_from([(1, 1, 1), (1, 3, 7), (1, 17, 64), (2, 2, 4), (9, 3, 3), (17, 1, 1)])
    )
    pad, spans = draw(pads(rank, 12 // rank)), spans_of(kernel, dilate)
    options = {"pad": pad, "stride": stride, "dilate": dilate, "num_group": groups}
    if op is deconv:
        options["adj"] = tuple(draw(st.integers(0, n - 1)) for n in map(max, stride, dilate))
    if isinstance(pad, str):
        smallest = 1
    else:
        total = np.sum(pad, axis=1)
        smallest = spans - total if op is conv else (total - spans) // stride + 2
    sizes = np.maximum(smallest, 1) + per_axis(0, {1: 70, 2: 18, 3: 3}[rank])
    return (draw(st.integers(1, 2)), groups * channels, *sizes), groups * filters, kernel, options


@pytest.mark.usefixtures("every_isa")
@both_operators
@given(data=st.data(), dtype=st.sampled_from(["float32", "float64"]))
def test_any_geometry(torch, op, data, dtype):
    check_layer(torch, op, *data.draw(layers(op)), dtype)


@both_operators
def test_spellings(op):
    want = op(X, WEIGHT, pad=((1, 1), (0, 2)))
    for pad in [[[1, 1], [0, 2]], (1, (0, 2)), np.array([[1, 1], [0, 2]]), [np.int8(1), (0, 2)]]:
        assert_same(op(X, WEIGHT, pad=pad), want)
    assert_same(op(X, WEIGHT, pad=(0, 2)), op(X, WEIGHT, pad=((0, 0), (2, 2))))


def test_target_shape_replaces_same():
    options = {"stride": 2, "target_shape": (9, 9)}
    assert_same(deconv(X, WEIGHT, pad="same", **options), deconv(X, WEIGHT, **options))


@pytest.mark.parametrize(
    ("op", "args"),
    [(conv, [WEIGHT]), (deconv, [WEIGHT]), (npx.pooling, [3])],
    ids=["convolution", "deconvolution", "pooling"],
)
def test_later_work_keeps_the_pairs_that_it_was_given(op, args):
    da = pytest.importorskip("dask.array")
    pad, lazy_x = [[0, 1], [2, 0]], da.from_array(X, (1, 3, 6, 7))
    y, pullback = vjp(op, X, *args, pad=pad)
    want, lazy = pullback(y)[0], op(lazy_x, *args, pad=pad)
    pad[0].reverse()
    assert_same(pullback(y)[0], want)
    assert_close(lazy.compute(), y, atol=1e-5)
    assert_close(op(lazy_x, *args, pad="same").compute(), op(X, *args, pad="same"), atol=1e-5)


@pytest.mark.parametrize("op", [conv, deconv, npx.pooling], ids=lambda op: op.__name__)
@pytest.mark.parametrize(
    ("error", "pad"),
    [
        (ValueError, "valid"),
        (ValueError, (0, 1, 0, 1)),
        (ValueError, ((0, 1),)),
        (ValueError, ((0, 1),) * 3),
        (ValueError, ((0, 1),) * 99),
        (ValueError, ((0, -1), (0, 0))),
        (ValueError, ((0, 0), (2**62, 0))),
        (ValueError, ((0, 0), (0, 2**64))),
        (TypeError, ((0, 1, 2), (0, 1, 2))),
        (TypeError, ((0, 1), ())),
        (TypeError, ((0, 1), (0, 1.0))),
        (TypeError, ((0, 1), (0, True))),
        (TypeError, np.zeros((2, 2))),
        (TypeError, 1.0),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_pads(op, error, pad):
    refuses(error, "pad", op, X, 2 if op is npx.pooling else WEIGHT, pad=pad)


def test_errors_show_both_ends():
    with pytest.raises(ValueError, match=r"with pad \(0, 1\) has only 2"):
        conv(X[:, :, :1], WEIGHT, pad=((0, 1), 0))
    with pytest.raises(ValueError, match=r"pad \(1, 7\) leaves nothing of the 8"):
        deconv(X, WEIGHT, pad=((1, 7), 0))
