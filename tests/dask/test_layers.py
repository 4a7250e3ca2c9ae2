"""The `npx` operators whose blocks are independent."""

import dask
import dask.array as da
import families
import numpy as np
import pytest
import reference
from chunked.chunkings import (
    assert_same_bits,
    each,
    gather,
    hide_sizes,
    lazily,
    refuses_lazily,
    scatter_some,
)
from helpers import assert_close, assert_right, assert_same, channels_last, normal, positive
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import OPERATORS, SMALL, Call

from opsmith import npx

X, ROW, TABLE = normal(4, 6, 5), normal(7), normal(9, 4)
INDEX = np.random.default_rng(0).integers(-2, 8, (4, 5))
NORM = dict(SMALL["batch_norm"].arrays)
BROADCAST_NORM = NORM | {"gamma": normal(2, 1, 4, 1), "running_var": positive(1, 3, 1, 5)}
TWO_BATCHES = (npx.pick, npx.attention, npx.batch_dot)
ANY_BATCH = [
    call
    for name, call in SMALL.items()
    if call.op not in TWO_BATCHES and name not in families.listed("NEEDS_FIRST_SIZE")
]
LAST = {"layout": "NWC"}
STATISTICS = {"output_mean_var": True}

CALLS = [
    *SMALL.values(),
    Call(npx.relu, {"data": np.array(-3)}, {}),
    Call(npx.relu, {"data": normal(0, 3)}, {}),
    Call(npx.sigmoid, {"data": INDEX}, {}),
    Call(npx.softmax, {"data": np.array(2.0)}, {}),
    Call(npx.softmax, {"data": X.astype("float16")}, {"axis": None, "dtype": "float64"}),
    Call(npx.softmax, {"data": X, "length": INDEX}, {"axis": 1, "temperature": 2}),
    Call(npx.log_softmax, {"data": X, "length": INDEX[:, None]}, {"axis": -2}),
    Call(npx.masked_softmax, {"data": X, "mask": normal(4, 1, 5) > 0}, {"axis": 1}),
    Call(npx.masked_log_softmax, {"data": X, "mask": normal(1, 6, 5) > 0}, {}),
    Call(npx.leaky_relu, {"data": X, "gamma": normal(4, 1, 5)}, {"act_type": "prelu"}),
    Call(npx.leaky_relu, {"data": X, "gamma": normal(1)}, {"act_type": "prelu"}),
    Call(npx.leaky_relu, {"data": ROW, "gamma": normal(7, seed=1)}, {"act_type": "prelu"}),
    Call(
        npx.layer_norm, {"data": X, "gamma": normal(6), "beta": normal(6)}, {"axis": 1} | STATISTICS
    ),
    Call(
        npx.group_norm,
        {"data": X, "gamma": normal(6), "beta": normal(6)},
        {"num_groups": 2} | STATISTICS,
    ),
    Call(npx.rms_norm, {"data": X, "gamma": normal(6)}, {"axis": 1}),
    Call(npx.rope, {"data": X.mT, "positions": INDEX}, {"interleaved": True}),
    Call(npx.rope, {"data": X.mT, "positions": INDEX[:, :1]}, {"base": 100}),
    Call(npx.batch_norm, NORM, {"training": True, "use_global_stats": True} | STATISTICS),
    Call(npx.batch_norm, BROADCAST_NORM | {"beta": normal(3, dtype="float64")}, STATISTICS),
    Call(
        npx.fully_connected, {"x": X, "weight": normal(3, 30), "bias": normal(3)}, {"num_hidden": 3}
    ),
    Call(npx.fully_connected, {"x": ROW, "weight": normal(3, 7)}, {"flatten": False}),
    Call(npx.fully_connected, {"x": ROW, "weight": normal(3, 1)}, {}),
    Call(npx.attention, {"query": X, "key": X[:2], "value": X[2:], "mask": normal(6, 6) > 0}, {}),
    Call(npx.attention, {"query": X, "key": X[:1], "value": X[3:], "mask": normal(4, 1, 6)}, {}),
    Call(npx.attention, {"query": X[0, :3], "key": X[1], "value": X[2]}, {"causal": True}),
    Call(
        npx.fully_connected,
        {"x": X, "weight": normal(3, 5), "residual": normal(4, 6, 3)},
        {"flatten": False, "activation": "silu"},
    ),
    Call(
        npx.convolution,
        {"data": X, "weight": normal(2, 6, 3), "residual": normal(4, 2, 3)},
        {"activation": "relu"},
    ),
    Call(
        npx.deconvolution, {"data": X, "weight": normal(5, 3, 2), "residual": normal(4, 8, 2)}, LAST
    ),
    Call(npx.pick, {"data": ROW, "index": np.array(3)}, {}),
    Call(npx.pick, {"data": X, "index": INDEX[:, None]}, {"axis": 1, "mode": "wrap"}),
    Call(npx.pick, {"data": X, "index": INDEX}, {"axis": 1, "keepdims": True}),
    Call(npx.one_hot, {"data": INDEX}, {"depth": 6, "off_value": -1, "dtype": "int8"}),
    Call(npx.embedding, {"data": INDEX, "weight": TABLE}, {"input_dim": 9, "output_dim": 4}),
    Call(npx.convolution, {"data": X, "weight": normal(4, 3, 2)}, {"num_group": 2, "stride": [2]}),
    Call(npx.convolution, {"data": X, "weight": normal(2, 3, 5)}, LAST),
    Call(npx.deconvolution, {"data": X, "weight": normal(5, 3, 2)}, {"stride": 2} | LAST),
    Call(npx.pooling, {"data": channels_last(X)}, {"kernel": 2, "stride": 2} | LAST),
    Call(npx.pooling, {"data": X}, {"global_pool": True}),
]


def name_of(call):
    return call.op.__name__


def test_every_operator_has_a_lazy_form():
    assert [record.name for record in OPERATORS if not record.chunks] == []


@pytest.mark.parametrize("call", CALLS, ids=name_of)
@settings(max_examples=8)
@given(data=st.data())
def test_any_operands_in_any_chunks(call, data):
    got = gather(lazily(call.op, **scatter_some(data, call.arrays), **call.options))
    want = call.op(**call.arrays, **call.options)
    for a, b in zip(each(got), each(want), strict=True):
        assert a.dtype == b.dtype
        assert_close(a, b, rtol=1e-5, atol=1e-5)
    exact = each(getattr(reference, name_of(call))(**call.arrays, **call.options))[0]
    assert_close(each(got)[0], exact, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("call", SMALL.values(), ids=name_of)
def test_dask_array_in_each_position(call):
    for at in range(len(call.args)):
        args = call.args
        args[at] = da.from_array(args[at], 2)
        assert_right(lazily(call, *args).compute(), name_of(call), call.args, call.options)


@given(data=st.data(), flips=st.tuples(st.booleans(), st.booleans()), rank=st.integers(0, 2))
def test_batch_dot(data, flips, rank):
    a, b = normal(*(2, 3)[:rank], 4, 5), normal(*(2, 3)[:rank], 5, 6)
    given = {"a": a.mT if flips[0] else a, "b": b.mT if flips[1] else b}
    got = gather(lazily(npx.batch_dot, *scatter_some(data, given).values(), *flips))
    assert_close(got, a.astype(float) @ b, atol=1e-5)


def test_one_array_as_two_operands():
    x = da.from_array(X, 2)
    assert_close(gather(npx.batch_dot(x, x, transpose_b=True)), X.astype(float) @ X.mT, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "chunks"),
    [
        ("relu", ((1, 1), (2, 1), (2, 2), (2, 2, 1))),
        ("batch_norm", ((1, 1), (2, 1), (2, 2), (2, 2, 1))),
        ("softmax", ((1, 1), (2, 1), (2, 2), (5,))),
        ("masked_log_softmax", ((1, 1), (3,), (2, 2), (2, 2, 1))),
        ("layer_norm", ((1, 1), (2, 1), (2, 2), (5,))),
        ("group_norm", ((1, 1), (3,), (4,), (5,))),
        ("fully_connected", ((1, 1), (2, 1), (2, 2), (5,))),
        ("convolution", ((1, 1), (3,), (4,), (5,))),
        ("pooling", ((1, 1), (2, 1), (4,), (5,))),
        ("pick", ((2, 1), (2, 2), (2, 2, 1))),
    ],
)
def test_independent_axes_stay_chunked(name, chunks):
    first, *rest = SMALL[name].args
    assert SMALL[name](da.from_array(first, (1, 2, 2, 2)), *rest).chunks == chunks


def test_weights_keep_their_chunks():
    weight = da.from_array(TABLE, (4, 3))
    assert npx.fully_connected(normal(2, 4), weight, num_hidden=9).chunks == ((2,), (4, 4, 1))
    assert npx.embedding([0, 1], weight).chunks == ((2,), (3, 1))


def test_an_axis_of_one_loses_its_empty_chunks():
    y = npx.relu(da.from_array(TABLE[:1], ((0, 1, 0), 2)))
    assert_same((y + 1).compute(), np.maximum(TABLE[:1], 0) + 1)


def test_a_whole_axis_does_not_swell_the_blocks():
    x = normal(40, 64)
    with dask.config.set({"array.chunk-size": "1 KiB"}):
        y = npx.softmax(da.from_array(x, (40, 4)))
    assert y.chunks == ((4,) * 10, (64,))
    assert_right(gather(y), "softmax", [x], {})


def test_a_call_on_terabytes_is_cheap():
    x = da.zeros((2**24, 3, 224, 224), dtype="float32", chunks=(2**16, 3, 224, 224))
    y = lazily(npx.convolution, x, normal(8, 3, 7, 7), stride=2, pad=3)
    assert y.shape == (2**24, 8, 112, 112)
    assert lazily(npx.softmax, da.zeros(2**40, chunks=2**36)).shape == (2**40,)
    assert lazily(npx.topk, x, axis=None, k=3).shape == (3,)


def test_ignored_bias_is_not_looked_at():
    y = npx.fully_connected(da.from_array(TABLE, 2), TABLE, da.ones(2), no_bias=True)
    assert_close(gather(y), TABLE.astype(float) @ TABLE.T, atol=1e-5)


@pytest.mark.parametrize("call", ANY_BATCH, ids=name_of)
def test_unknown_batch_size(call):
    first, *rest = call.args
    y = lazily(call, hide_sizes(da.from_array(first, (1, 2, 2, 2)[: first.ndim])), *rest)
    assert np.isnan(y.shape[0])
    assert_right(gather(y), name_of(call), call.args, call.options)


def test_unknown_sizes_of_two_operands():
    x, index = da.from_array(TABLE, 4), da.arange(9, chunks=4)
    keep = x[:, 0] > 0
    assert_same(gather(npx.pick(x[keep], index[keep])), npx.pick(TABLE, range(9))[TABLE[:, 0] > 0])
    refuses_lazily(ValueError, "data.compute_chunk_sizes", npx.pick, x[keep], index)
    refuses_lazily(ValueError, "data.compute_chunk_sizes", npx.softmax, x[keep], axis=0)


def test_unknown_sizes_that_differ_are_not_broadcast():
    x, rows = da.from_array(TABLE, 3), da.arange(9, chunks=3)
    y = npx.masked_softmax(x[rows >= 0], (x > 0)[rows % 3 == 0])
    with pytest.raises(ValueError, match="axis 0 of mask must be as long as axis 0 of data"):
        y.compute()


def test_training_batch_norm_is_refused_and_its_remedy_is_right():
    x, gamma, beta, mean, var = SMALL["batch_norm"].args
    lazy = da.from_array(x, (1, 2, 2, 3))
    remedy = r"x.mean\(\(0, 2, 3\)\) and x.var"
    refuses_lazily(ValueError, remedy, npx.batch_norm, lazy, gamma, beta, mean, var, training=True)
    assert_same_bits((mean, var), tuple(SMALL["batch_norm"].args[3:]))

    y = lazily(npx.batch_norm, lazy, gamma, beta, lazy.mean((0, 2, 3)), lazy.var((0, 2, 3)))
    assert_close(gather(y), npx.batch_norm(x, gamma, beta, mean, var, training=True), atol=1e-5)


def test_unknown_sizes_are_blamed_only_where_they_matter():
    x = hide_sizes(da.from_array(TABLE, 3))
    with pytest.raises(ValueError, match=r"got 'nonsense'$"):
        npx.activation(x, "nonsense")
    refuses_lazily(ValueError, "weight.compute_chunk_sizes", npx.fully_connected, TABLE, x, None, 9)
