"""Dropout's masks, which no task may share with another or change when it runs again."""

import dask.array as da
import numpy as np
from chunked.chunkings import gather, hide_sizes, lazily, refuses_lazily, scatter
from helpers import assert_same, normal
from hypothesis import given
from hypothesis import strategies as st

from opsmith import npx

ONES = da.ones((64, 256), chunks=(16, 64), dtype="float32")


def drop(x, rng=0, **options):
    return lazily(npx.dropout, x, 0.25, rng=rng, training=True, **options)


def test_blocks_differ_and_drop_their_share():
    y = drop(ONES)
    assert y.chunks == ONES.chunks
    assert len({block.compute().tobytes() for block in y.blocks.ravel()}) == 16
    values = gather(y)
    assert set(np.unique(values)) == {0, np.float32(1 / 0.75)}
    assert abs((values == 0).mean() - 0.25) < 0.015


def test_blocks_of_unknown_size_differ():
    assert len({row.tobytes() for row in gather(drop(hide_sizes(ONES)))}) == 64


def test_a_task_drops_the_same_each_time():
    y = drop(ONES, np.random.default_rng(0))
    assert_same(y.compute(), y.compute())
    assert drop(ONES, 3).name == drop(ONES, 3).name


def test_a_generator_gives_up_one_number_a_call():
    rng, twin = np.random.default_rng(0), np.random.default_rng(0)
    first, second = da.compute(drop(ONES, rng), drop(ONES, rng))
    assert (first != second).any()
    assert rng.random() == twin.random(3)[2]


@given(data=st.data())
def test_shared_axes_span_blocks(data):
    y = gather(drop(scatter(data, np.ones((6, 40, 5))), axes=(0, -1)))
    assert_same(y, np.broadcast_to(y[:1, :, :1], y.shape))
    assert 0 < np.count_nonzero(y) < y.size


def test_inference_copies():
    x = normal(5, 4)
    assert_same(gather(lazily(npx.dropout, da.from_array(x, 2))), x)


def test_each_call_without_rng_has_a_mask_of_its_own():
    first, second = da.compute(*(npx.dropout(ONES, training=True) for _ in range(2)))
    assert (first != second).any()


def test_bad_options_raise_at_once():
    refuses_lazily(TypeError, "rng", npx.dropout, ONES, rng=0.5, training=True)
    refuses_lazily(ValueError, "p", npx.dropout, ONES, 2)
    refuses_lazily(np.exceptions.AxisError, "axes", npx.dropout, ONES, axes=2)
