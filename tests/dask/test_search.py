"""Hamming search over shards."""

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
from dask.core import get_dependencies
from hypothesis import given, settings
from hypothesis import strategies as st

from opsmith import binary

# So few distinct codes that most distances tie.
CODES = np.random.default_rng(0).integers(0, 4, (70, 2), np.uint8)
QUERIES = CODES[:5] ^ np.uint8(1)
MASK = np.random.default_rng(1).random(70) < 0.4


def distances(queries, codes):
    return np.bitwise_count(queries[..., None, :] ^ codes).sum(-1, np.int32)


def nearest(queries, codes, k, mask=None):
    kept = np.arange(len(codes)) if mask is None else np.flatnonzero(mask)
    found = distances(queries, codes[kept])
    order = np.argsort(found, stable=True)[..., :k]
    return np.take_along_axis(found, order, -1), kept[order]


@settings(max_examples=50)
@given(data=st.data(), masks=st.booleans(), rows=st.sampled_from([0, np.s_[:], np.s_[:0]]))
def test_any_operands_in_any_chunks(data, masks, rows):
    arrays = {"queries": QUERIES[rows], "codes": CODES} | ({"mask": MASK} if masks else {})
    k = data.draw(st.integers(0, MASK.sum() if masks else len(CODES)))
    got = gather(lazily(binary.search, **scatter_some(data, arrays), k=k))
    assert_same_bits(got, nearest(**arrays, k=k))
    assert_same_bits(got, binary.search(**arrays, k=k))


def test_no_task_merges_more_than_a_few_shards():
    found = binary.search(QUERIES, da.from_array(CODES, (1, 2)), 20, mask=MASK)
    assert_same_bits(gather(found), nearest(QUERIES, CODES, 20, MASK))
    graph = dict(found[1].dask)
    assert max(len(get_dependencies(graph, key)) for key in graph) == 8


def test_packed_bits_beside_dask_arrays():
    queries, codes = (binary.PackedBits.from_bytes(a, nbits=15) for a in (QUERIES, CODES))
    got = gather(lazily(binary.search, queries, codes, 9, mask=da.from_array(MASK, 20)))
    assert_same_bits(got, binary.search(queries, codes, 9, mask=MASK))
    lazy = da.from_array(CODES, 20)
    got = gather(lazily(binary.search, binary.PackedBits.from_bytes(QUERIES), lazy, 9))
    assert_same_bits(got, nearest(QUERIES, CODES, 9))
    refuses_lazily(ValueError, "queries has 15 bits", binary.search, queries, lazy, 9)


def test_shards_of_unknown_size():
    kept = da.from_array(CODES, (9, 2))[da.from_array(MASK, 9)]
    got = gather(lazily(binary.search, hide_sizes(da.from_array(QUERIES, 2)), kept, 12))
    assert_same_bits(got, nearest(QUERIES, CODES[MASK], 12))
    with pytest.raises(ValueError, match=f"k is 60, but there are only {MASK.sum()} codes"):
        binary.search(QUERIES, kept, 60)[0].compute()


def test_too_few_kept_codes():
    codes, message = da.from_array(CODES, 9), f"k is 60, but mask keeps only {MASK.sum()} codes"
    refuses_lazily(ValueError, message, binary.search, QUERIES, codes, 60, mask=MASK)
    with pytest.raises(ValueError, match=message):
        binary.search(QUERIES, codes, 60, mask=da.from_array(MASK, 9))[1].compute()


@pytest.mark.parametrize(
    ("error", "words", "change"),
    [
        (ValueError, "only 70 codes", {"k": 71}),
        (ValueError, "negative", {"k": -1}),
        (TypeError, "k", {"k": 2.0}),
        (TypeError, "mask must hold bools", {"mask": da.ones(70)}),
        (ValueError, "mask", {"mask": MASK[:1]}),
        (ValueError, "mask", {"mask": MASK[None]}),
        (ValueError, "8 bits", {"queries": QUERIES[:, :1]}),
        (ValueError, "queries", {"queries": QUERIES[None]}),
        (ValueError, "codes", {"codes": da.from_array(CODES[0])}),
        (TypeError, "uint8", {"codes": da.ones((70, 2))}),
    ],
)
def test_bad_arguments_raise_at_once(error, words, change):
    arguments = {"queries": QUERIES, "codes": da.from_array(CODES, 9), "k": 3} | change
    refuses_lazily(error, words, binary.search, **arguments)


@given(data=st.data(), rows=st.sampled_from([0, np.s_[:]]), columns=st.sampled_from([0, np.s_[:]]))
def test_hamming(data, rows, columns):
    got = gather(
        lazily(binary.hamming, **scatter_some(data, {"a": QUERIES[rows], "b": CODES[columns]}))
    )
    assert_same_bits(got, np.asarray(distances(QUERIES, CODES)[rows, columns]))
