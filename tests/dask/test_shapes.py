"""The operators that rearrange blocks."""

import dask.array as da
import numpy as np
import pytest
from chunked.chunkings import (
    assert_same_bits,
    gather,
    hide_sizes,
    lazily,
    refuses_lazily,
    scatter_some,
)
from helpers import assert_same, normal
from hypothesis import given, settings
from hypothesis import strategies as st

from opsmith import npx

X = normal(4, 6, 5)
CALLS = [
    (npx.reshape, {"a": X}, {"newshape": (3, -1, 4)}),
    (npx.reshape, {"a": X[:1, :1, :1]}, {"newshape": ()}),
    (npx.reshape, {"a": X[:0]}, {"newshape": (7, 0)}),
    (npx.slice, {"data": X}, {"begin": (9, 3, -9), "end": (-9, 1, 2), "step": (-3, 1, -1)}),
    (npx.slice, {"data": X}, {"begin": (9, 1), "end": (-9, 9), "step": (-3, 2)}),
    (npx.slice_channel, {"data": X}, {"num_outputs": 6, "squeeze_axis": True}),
    (npx.slice_channel, {"data": X}, {"num_outputs": 2, "axis": 0}),
    (npx.arange_like, {"data": X}, {"start": 2, "step": 0.1, "axis": 1}),
    (npx.sequence_last, {"data": X, "sequence_length": np.arange(6) % 4 + 1}, {}),
    (npx.gather_nd, {"data": X, "indices": np.array([[[3, -1, 0], [1, 1, 2]]])}, {}),
    (npx.index_update, {"a": X, "ind": np.array([3, 0]), "val": X[0, :, :1]}, {}),
]


@pytest.mark.parametrize(("op", "arrays", "options"), CALLS, ids=[c[0].__name__ for c in CALLS])
@settings(max_examples=6)
@given(data=st.data())
def test_any_chunks(op, arrays, options, data):
    got = gather(lazily(op, **scatter_some(data, arrays), **options))
    assert_same_bits(got, op(**arrays, **options))


def test_a_lent_shape_is_not_computed():
    like = da.from_array(X, 2).map_blocks(lambda block: 1 / 0, meta=X)
    for op in (npx.reshape_like, npx.broadcast_like, npx.slice_like):
        assert_same(gather(op(X, like)), X)
    for op in (npx.shape_array, npx.arange_like):
        assert_same(gather(op(like)), op(X))


def test_a_batch_stays_chunked():
    x = da.zeros((2**20, 64, 64), chunks=(2**14, 64, 64))
    for y in (npx.reshape(x, (-2, -1)), npx.reshape(x, (-5, -2)), npx.slice(x, 5, None)):
        assert y.numblocks[0] >= 64
    assert npx.broadcast_like(np.ones((1, 1, 1)), x).npartitions > 1


def test_unknown_sizes_are_refused_with_the_remedy():
    x = hide_sizes(da.from_array(X, 2))
    refuses_lazily(ValueError, "a.compute_chunk_sizes", npx.reshape, x, -1)
    refuses_lazily(ValueError, "data.compute_chunk_sizes", npx.shape_array, x)
