"""Operators that take lengths or indices into several axes."""

import numpy as np
import pytest
from helpers import assert_same, check, normal, refuses
from hypothesis import given
from hypothesis import strategies as st
from pullbacks import check_by_differences

from opsmith import npx, vjp

X = normal(3, 4, 5)
SEQUENCES = [npx.sequence_mask, npx.sequence_last, npx.sequence_reverse]
UPDATES = [npx.index_add, npx.index_update]


def each(operators):
    return pytest.mark.parametrize("op", operators, ids=lambda op: op.__name__)


@each(SEQUENCES)
@given(seed=st.integers(0, 99), axis=st.integers(0, 1), rank=st.integers(2, 3))
def test_sequences(op, seed, axis, rank):
    x, least = normal(*X.shape[:rank]), int(op is npx.sequence_last)
    lengths = np.random.default_rng(seed).uniform(least, x.shape[axis] + 1, x.shape[1 - axis])
    for options in ({"axis": axis}, {"axis": axis, "sequence_length": lengths}):
        check(op, x, **options)
        check_by_differences(op, [x], options)


def test_a_mask_hides_what_is_not_finite():
    x = np.float16([[1, np.nan], [np.inf, 2]])
    y, pullback = vjp(npx.sequence_mask, x, [9, 0], True, -1e18, 1)
    assert_same(y, np.float16([[1, np.nan], [-np.inf, -np.inf]]))
    assert_same(pullback(x)[0], np.float16([[1, np.nan], [0, 0]]))


@each(SEQUENCES)
def test_bad_lengths(op):
    bad = [-1, np.nan, np.inf, 1e30] + [4] * (op is not npx.sequence_mask)
    for length in bad + [0] * (op is npx.sequence_last):
        out = np.zeros_like(op(X))
        refuses(ValueError, "sequence_length holds", op, X, [1, 1, 1, length], True, out=out)
        assert not out.any()
    refuses(ValueError, "sequence_length must have shape", op, X, [1, 1, 1], True)
    refuses(ValueError, "use_sequence_length", op, X, None, True)
    refuses(ValueError, "axis", op, X, axis=2)


@given(seed=st.integers(0, 99), depth=st.integers(1, 3), count=st.integers(0, 9))
def test_gather_nd(seed, depth, count):
    sizes = np.reshape(X.shape[:depth], (-1, 1, 1))
    options = {"indices": np.random.default_rng(seed).integers(-sizes, sizes, (depth, count, 2))}
    check(npx.gather_nd, X, **options)
    check_by_differences(npx.gather_nd, [X], options)


@each(UPDATES)
@given(st.integers(0, 99), st.integers(1, 3), st.sampled_from([1, 2, 9]), st.integers(0, 3))
def test_updates(op, seed, depth, count, dropped):
    a, rng = normal(3, 4, 6), np.random.default_rng(seed)
    ind = rng.integers(0, np.reshape(a.shape[:depth], (-1, 1)), (depth, count))
    val = normal(
        *[size if rng.random() < 0.7 else 1 for size in (count, *a.shape[depth:])][dropped:]
    )
    check(op, a, ind, val)
    check_by_differences(op, [a, ind, val], {})


@each(UPDATES)
def test_a_vector_of_indices_is_one_row_and_may_be_empty(op):
    assert_same(op(X, [2, 0], 1.5), op(X, [[2, 0]], np.float32(1.5)))
    assert_same(op(X, 2, 1), op(X, [[2]], 1))
    assert_same(op(X, [], 1), X)
    refuses(ValueError, "val holds 300", op, np.int8([1]), 0, 300)
    refuses(ValueError, "val must broadcast", op, X, [0, 1], X)


@pytest.mark.parametrize("index", [4, -5, 2**32, 2**63, 1e30])
def test_an_index_beyond_its_own_axis_raises(index):
    """The flat position of (0, 4) would be within the array."""
    refuses(IndexError, "axis 1", npx.gather_nd, X, [[0], [index]])
    for op in UPDATES:
        refuses(IndexError, "axis 1", op, X, [[0], [index]], 1)


def test_other_bad_indices():
    refuses(IndexError, "axis 0", npx.index_add, X, -1, 1)
    refuses(IndexError, "size 0", npx.gather_nd, X[:0], [[0]])
    refuses(IndexError, "size 3", npx.gather_nd, X[:, :0], [[3]])
    refuses(ValueError, "nan", npx.gather_nd, X, [[0, np.nan]])
    refuses(TypeError, "bool", npx.gather_nd, X, [[True, False, True]])
    refuses(ValueError, "indices", npx.gather_nd, X, [0, 1])


def test_a_strided_source_is_not_copied():
    vast = np.broadcast_to(np.arange(3.0)[:, None], (2**30, 3, 2))
    assert npx.gather_nd(vast, [[-1], [2]]).tolist() == [[2, 2]]
