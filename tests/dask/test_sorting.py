"""Sorting, and top-k merged across shards."""

import dask.array as da
import numpy as np
import pytest
import reference
from chunked.chunkings import assert_same_bits, gather, hide_sizes, lazily, refuses_lazily, scatter
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from opsmith import npx

SHAPES = array_shapes(min_dims=0, max_dims=3, min_side=0, max_side=6)
TIED = st.one_of(
    arrays(
        "float32",
        SHAPES,
        elements=st.sampled_from([0.0, -0.0, 1.0, np.nan, -np.inf]),
        fill=st.nothing(),
    ),
    arrays("int8", SHAPES, elements=st.integers(-1, 1), fill=st.nothing()),
)
RET_TYPS = ["indices", "value", "both", "mask"]


def axes_of(x):
    return st.sampled_from([None, *range(-x.ndim, x.ndim)])


@settings(max_examples=40)
@given(data=st.data(), x=TIED, descending=st.booleans())
def test_sort_and_argsort(data, x, descending):
    axis, lazy = data.draw(axes_of(x)), scatter(data, x)
    for op in (npx.sort, npx.argsort):
        got = gather(lazily(op, lazy, axis, descending=descending))
        assert_same_bits(got, op(x, axis, descending=descending))
    rows = (x.ravel(), 0) if axis is None else (x, axis)
    assert_same_bits(got, reference.stable_order(*rows, not descending))


@pytest.mark.parametrize("ret_typ", RET_TYPS)
@settings(max_examples=40)
@given(data=st.data(), x=TIED, ascends=st.booleans(), dtype=st.sampled_from(["int64", "float32"]))
def test_topk(ret_typ, data, x, ascends, dtype):
    axis = data.draw(axes_of(x))
    k = data.draw(st.integers(-1, x.size if axis is None else x.shape[axis]))
    options = k, ret_typ, ascends, dtype
    got = gather(lazily(npx.topk, scatter(data, x), axis, *options))
    assert_same_bits(got, npx.topk(x, axis, *options))
    if axis is not None and k >= 0:
        assert_same_bits(got, reference.topk(x, axis, *options))


@pytest.mark.parametrize("ret_typ", RET_TYPS)
@pytest.mark.parametrize("ascends", [False, True])
def test_ties_survive_a_deep_tree(ret_typ, ascends):
    x = np.random.default_rng(0).choice([0.0, -0.0, np.nan, np.nan, 1.0], (200, 2))
    got = gather(npx.topk(da.from_array(x, (3, 2)), 0, 150, ret_typ, ascends))
    assert_same_bits(got, reference.topk(x, 0, 150, ret_typ, ascends))


def test_other_axes_stay_chunked():
    x = da.zeros((6, 8), chunks=(2, 3))
    assert npx.sort(x).chunks == npx.argsort(x).chunks == ((2, 2, 2), (8,))
    assert npx.topk(x, k=5).chunks == ((2, 2, 2), (5,))
    assert npx.topk(x, k=5, ret_typ="mask").chunks == x.chunks


def test_unknown_sizes():
    x = np.arange(300.0).reshape(150, 2) % 7
    lazy = hide_sizes(da.from_array(x, (40, 1)))
    assert_same_bits(gather(lazily(npx.topk, lazy, 0, 50, "both")), npx.topk(x, 0, 50, "both"))
    assert_same_bits(gather(lazily(npx.topk, lazy, ret_typ="mask")), npx.topk(x, ret_typ="mask"))
    assert_same_bits(gather(lazily(npx.sort, lazy)), np.sort(x))
    with pytest.raises(ValueError, match="k is 151, but the axis has only 150"):
        npx.topk(lazy, 0, 151).compute()
    with pytest.raises(ValueError, match="int8 counts exactly only to 127"):
        npx.topk(lazy, 0, dtype="int8").compute()
    for axis in (0, None):
        refuses_lazily(ValueError, "data.compute_chunk_sizes", npx.argsort, lazy, axis)
    refuses_lazily(ValueError, "data.compute_chunk_sizes", npx.topk, lazy, 0, ret_typ="mask")
