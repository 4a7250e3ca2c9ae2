"""Cutting arrays into blocks, and checking what a lazy call gives."""

from contextlib import contextmanager
from itertools import pairwise, product

import dask
import dask.array as da
import numpy as np
import pytest
from helpers import refuses
from hypothesis import strategies as st


def chunks_of(shape):
    """A strategy of chunks for a shape, with empty ones among them."""

    def along(size):
        cuts = st.lists(st.integers(0, size), max_size=3)
        return cuts.map(lambda at: tuple(b - a for a, b in pairwise([0, *sorted(at), size])))

    return st.tuples(*map(along, shape))


def scatter(data, array):
    """Return `array` in chunks that Hypothesis draws."""
    return da.from_array(array, data.draw(chunks_of(array.shape), label="chunks"))


def scatter_some(data, arrays):
    """Return a dict of arrays of which at least one is a Dask array."""
    chosen = data.draw(st.sets(st.sampled_from(list(arrays)), min_size=1), label="lazy")
    return {name: scatter(data, a) if name in chosen else a for name, a in arrays.items()}


def hide_sizes(array):
    """Return the same blocks, with unknown sizes along the first axis."""
    hidden = array[da.ones(len(array), dtype=bool, chunks=array.chunks[:1])]
    assert np.isnan(hidden.shape[0])
    return hidden


@contextmanager
def computing_nothing():
    def forbid(*args, **kwargs):
        pytest.fail("a graph was computed")

    with dask.config.set(scheduler=forbid):
        yield


def lazily(op, *args, **options):
    with computing_nothing():
        return op(*args, **options)


def refuses_lazily(error, words, op, *args, **options):
    with computing_nothing():
        refuses(error, words, op, *args, **options)


def gather(result):
    """Compute a result or a tuple of them, requiring every block to be as it was announced."""
    if isinstance(result, tuple):
        return tuple(map(gather, result))
    assert isinstance(result, da.Array)
    blocks = dask.compute(*result.to_delayed().ravel())
    for block, shape in zip(blocks, product(*result.chunks), strict=True):
        assert block.dtype == result.dtype
        assert all(np.isnan(n) or n == m for n, m in zip(shape, block.shape, strict=True))
    nested = np.empty(len(blocks), object)
    for at, block in enumerate(blocks):
        nested[at] = block
    return np.block(nested.reshape(result.numblocks).tolist())


def each(result):
    return result if isinstance(result, tuple) else (result,)


def assert_same_bits(got, want):
    for a, b in zip(each(got), each(want), strict=True):
        np.testing.assert_array_equal(a, b, strict=True)
        assert a.tobytes() == b.tobytes()
