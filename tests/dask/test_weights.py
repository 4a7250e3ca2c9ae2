"""A prepared weight beside Dask arrays."""

import pickle

import dask.array as da
import numpy as np
import pytest
from dask.base import tokenize
from helpers import assert_close, assert_same, normal, refuses
from weights import every_layer

from opsmith import Weight, binary, kernels, npx, prepare


@every_layer
@pytest.mark.parametrize("name", [None, "bfloat16"])
def test_layers(op, data, weight, name):
    weight = prepare(weight, name)
    lazy, want = op(da.from_array(data, 2), weight), op(data, weight)
    assert (lazy.shape, lazy.dtype, lazy.chunks[0][0]) == (want.shape, want.dtype, 2)
    assert_close(pickle.loads(pickle.dumps(lazy)).compute(), want, atol=1e-5)


def test_operands_that_match_its_axes_are_made_whole():
    x, weight, bias = normal(6, 40), prepare(normal(9, 40)), normal(9)
    residual = normal(6, 9)
    want = npx.fully_connected(x, weight, bias, residual=residual)
    for data in (x, da.from_array(x, 4)):
        lazy = npx.fully_connected(
            data, weight, da.from_array(bias, 2), residual=da.from_array(residual, 3)
        )
        assert lazy.chunks[1] == (9,)
        assert_close(lazy.compute(), want, atol=1e-5)


def test_the_graph_holds_it_once():
    weight, x = prepare(normal(100, 100)), da.ones((50, 100), "float32", chunks=(5, -1))
    graph = dict(npx.fully_connected(npx.fully_connected(x, weight), weight).dask)
    (key,) = [key for key in graph if str(key).startswith("weight-")]
    assert type(getattr(graph[key], "value", graph[key])) is Weight
    del graph[key]
    assert len(pickle.dumps(graph)) < weight.nbytes


def test_its_token_follows_its_values():
    array = normal(4, 6)
    weight = prepare(array)
    token = tokenize(weight)
    used = prepare(array)
    npx.fully_connected(array, used)
    assert tokenize(used) == tokenize(pickle.loads(pickle.dumps(weight))) == token
    others = [prepare(-array), prepare(array.reshape(6, 4)), prepare(array, "float16")]
    assert len({token, *map(tokenize, others)}) == 4
    indices = da.arange(4, chunks=2)
    both = da.stack([npx.embedding(indices, weight), npx.embedding(indices, others[0])])
    assert_same(both.compute(), np.stack([array, -array]))


def test_refusals_come_before_anything_is_computed():
    x, weight = da.ones((4, 6), chunks=2), prepare(normal(3, 6))
    refuses(ValueError, "weight", npx.fully_connected, x[:, 1:], weight)
    refuses(TypeError, "bias .*Weight", npx.fully_connected, x, weight, prepare(normal(3)))
    refuses(TypeError, "b .*Weight", npx.batch_dot, x, weight, False, True)
    refuses(TypeError, "b .*Weight", binary.hamming, x.astype("uint8"), weight)
    refuses(TypeError, "weight is a Dask array", prepare, x)
    with pytest.raises(TypeError, match=r"add: y .*Weight"):
        kernels.ElementwiseKernel("T x, T y", "T z", "z = x + y", "add")(x[1:], weight)
