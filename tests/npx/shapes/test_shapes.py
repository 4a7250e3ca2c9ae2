"""Reshaping, cutting, padding and casting."""

import numpy as np
import pytest
import reference
from helpers import assert_same, check, normal, refuses
from hypothesis import given
from hypothesis import strategies as st
from numpy.exceptions import AxisError
from pullbacks import check_by_differences

from opsmith import npx, vjp

X = normal(2, 3, 4)
_BOUNDS = st.none() | st.integers(-7, 7)


@pytest.mark.parametrize(
    ("old", "codes", "reverse", "new"),
    [
        ((2, 3, 8), (-2, -2, 2, -1), False, (2, 3, 2, 4)),
        ((8, 3, 4), (-6, 2, -1, -4), False, (2, 4, 3, 4)),
        ((8, 1, 1, 3), (-2, -3, -3, -2), False, (8, 3)),
        ((2, 3, 4), (-1, -2), False, (8, 3)),
        ((2, 3, 4), (-4, 1), False, (2, 3, 4, 1)),
        ((2, 3, 4), (1, 1, 1, 1, -1), False, (1, 1, 1, 1, 24)),
        ((2, 3, 4), (-4, -5), True, (2, 12)),
        ((3, 2, 8), (-4, -1, 2, -6), True, (3, 2, 4, 2)),
        ((2, 0, 4), (0, 4), False, (0, 4)),
        ((2, 3), 6, False, (6,)),
        ((1,), (), False, ()),
    ],
)
def test_reshape_codes(old, codes, reverse, new):
    x = normal(*old)
    assert_same(npx.reshape(x, codes, reverse), x.reshape(new))


@pytest.mark.parametrize(
    ("codes", "words"),
    [
        ((0, -1), "copies an axis"),
        ((-1, -1), "only one"),
        ((5, -1), "divided by 5"),
        ((5, 5), "25 elements"),
        ((-3, -4), "size 2"),
        ((-2, -2, -5), "too few"),
        ((-6, 2), "two sizes"),
        ((-6, 2, 3, -4), "split"),
        ((-7,), "neither"),
    ],
)
def test_codes_that_do_not_fit(codes, words):
    refuses(ValueError, words, npx.reshape, X, codes)


@pytest.mark.parametrize("x", [X, np.asfortranarray(X)], ids=["view", "copy"])
def test_a_reshaped_array_cannot_change_its_source(x):
    for y in (npx.reshape(x, -1), npx.reshape_like(x, x.T), npx.batch_flatten(x)):
        assert np.shares_memory(x, y) == x.flags.c_contiguous
        assert not y.flags.writeable
    assert x.flags.writeable


def test_reshape_like_spans():
    assert npx.reshape_like(normal(5, 12), normal(4, 2, 2, 3), -1, None, 1).shape == (5, 2, 2, 3)
    assert npx.reshape_like(normal(3, 5), normal(1, 15, 4), 0, 2, 1, 2).shape == (15,)


@given(st.lists(st.tuples(_BOUNDS, _BOUNDS, _BOUNDS.filter(lambda n: n != 0)), max_size=3))
def test_slice_is_pythons(bounds):
    options = {name: [each[at] for each in bounds] for at, name in enumerate(["begin", "end"])}
    options["step"] = [each[2] for each in bounds]
    check(npx.slice, X, **options)
    check_by_differences(npx.slice, [X], options)


def test_a_negative_axis_of_slice_like_counts_in_data():
    assert npx.slice_like(normal(3, 4), normal(1, 2, 3), axes=-1).shape == (3, 2)


@pytest.mark.parametrize(("count", "axis", "squeezes"), [(2, -1, False), (3, 1, True)])
def test_every_piece_has_a_gradient(count, axis, squeezes):
    pieces, pullback = vjp(npx.slice_channel, X, count, axis, squeezes)
    for pair in zip(pieces, reference.slice_channel(X, count, axis, squeezes), strict=True):
        assert_same(*pair)
    assert_same(sum(pullback(piece, result=at)[0] for at, piece in enumerate(pieces)), X)


def test_the_first_piece_may_overwrite_the_others_source():
    x = np.arange(4)
    first, second = npx.slice_channel(x, 2, 0, out=x[2:])
    assert (first.tolist(), second.tolist()) == ([0, 1], [2, 3])


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect"])
@given(widths=st.tuples(*(st.integers(0, size - 1) for size in X.shape for _ in "ab")))
def test_pad(mode, widths):
    options = {"mode": mode, "pad_width": widths, "constant_value": -2.5}
    check(npx.pad, X, **options)
    check_by_differences(npx.pad, [X], options)


def test_a_negative_width_cuts_first():
    y, pullback = vjp(npx.pad, [1.0, 2, 3, 4], "reflect", (-1, 2))
    assert y.tolist() == [2, 3, 4, 3, 2]
    assert pullback(np.ones(5))[0].tolist() == [0, 2, 2, 1]


def test_integers_keep_all_their_digits():
    big = 2**63 + 1
    assert npx.pad(np.uint64([1]), "constant", (1, 0), big).tolist() == [big, 1]
    assert npx.arange_like(np.zeros(2, "int64"), 2**53 + 1, -2).tolist() == [2**53 + 1, 2**53 - 1]
    assert npx.cast([2.0**63], "uint64").tolist() == [2**63]


def test_arange_like_repeats():
    assert npx.arange_like(normal(2, 5), 1, 0.5, 2, axis=1).tolist() == [1, 1, 1.5, 1.5, 2]


def test_cast_overflows_quietly_and_truncates():
    assert_same(npx.cast([1e20, 11.1], "float16"), np.float16([np.inf, 11.1]))
    assert_same(npx.cast([0.9, -1.3, 2.0**32 + 5], "int32"), np.int32([0, -1, 5]))


def test_a_long_broadcast_loses_no_gradient():
    y, pullback = vjp(npx.broadcast_like, np.ones((1, 2), "float32"), np.empty((5, 2)))
    grad = np.ones_like(y)
    grad[0] = 2**24
    assert pullback(grad)[0].tolist() == [[2**24 + 4] * 2]


@pytest.mark.parametrize(
    ("error", "words", "op", "args"),
    [
        (ValueError, "order", npx.reshape, [X, -1, False, "F"]),
        (ValueError, "rhs", npx.reshape_like, [X, X[0]]),
        (ValueError, "lhs_end", npx.reshape_like, [X, X, 0, 4]),
        (ValueError, "batch axis", npx.batch_flatten, [1.0]),
        (ValueError, "ranks", npx.broadcast_like, [X[0], X]),
        (ValueError, "size of 1", npx.broadcast_like, [X, X[:1]]),
        (TypeError, "rhs_axes", npx.broadcast_like, [X[:1], X, 0]),
        (ValueError, "start", npx.arange_like, [[1, 2], 0.5]),
        (ValueError, "last value", npx.arange_like, [np.zeros(129, "int8")]),
        (ValueError, "repeat", npx.arange_like, [X, 0, 1, 0]),
        (ValueError, "nan", npx.cast, [[1, np.nan], "int32"]),
        (ValueError, "int64", npx.cast, [[2.0**63], "int64"]),
        (TypeError, "dtype", npx.cast, [X, None]),
        (ValueError, "step", npx.slice, [X, 0, 1, 0]),
        (ValueError, "equally many", npx.slice, [X, (0, 0), 1]),
        (ValueError, "longer", npx.slice_like, [X, X.T]),
        (ValueError, "rank", npx.slice_like, [X, X[0]]),
        (AxisError, "shape_like", npx.slice_like, [X, X[0], -1]),
        (ValueError, "divide", npx.slice_channel, [X, 2]),
        (ValueError, "squeeze_axis", npx.slice_channel, [X, 2, 2, True]),
        (ValueError, "too short", npx.pad, [[1, 2], "reflect", (2, 0)]),
        (ValueError, "too short", npx.pad, [[], "edge", (1, 0)]),
        (ValueError, "too short", npx.pad, [[1], "constant", (-2, 5)]),
        (ValueError, "constant_value", npx.pad, [[1], "constant", (1, 1), 0.5]),
    ],
)
def test_refusals(error, words, op, args):
    refuses(error, words, op, *args)


def test_autograd_follows_every_piece_and_no_lent_shape():
    autograd = pytest.importorskip("autograd")
    from opsmith.autograd import npx as traced

    def total(x):
        first, _, third = traced.slice_channel(traced.reshape_like(x, x), 3)
        constants = traced.stop_gradient(first) + traced.arange_like(third)
        assert type(constants) is type(traced.shape_array(x)) is np.ndarray
        return (first * constants + 2 * traced.slice_like(third, first)).sum()

    want = np.zeros_like(X)
    want[:, 0], want[:, 2] = X[:, 0] + np.arange(8, dtype="float32").reshape(2, 4), 2
    assert_same(autograd.grad(total)(X), want)


def test_a_result_that_no_memory_holds_names_its_operator():
    vast = np.broadcast_to(np.ones(2, "float32"), (2**56, 2))
    for op, arguments in [(npx.reshape, [-1]), (npx.cast, ["int8"]), (npx.sequence_mask, [])]:
        with pytest.raises(MemoryError, match=f"^{op.__name__}: no memory"):
            op(vast, *arguments)
