"""What holds for every lazy call: its errors, its keys, and what it leaves alone."""

import pickle

import dask
import dask.array as da
import numpy as np
import pytest
from chunked.chunkings import computing_nothing, gather, refuses_lazily
from helpers import assert_right, assert_same, normal, run_python
from numpy.exceptions import AxisError

import opsmith
from opsmith import binary, ffi, npx

X = normal(6, 4, 5)
LAZY = da.from_array(X, 2)
ROWS = np.zeros((6, 4), int)


@pytest.mark.parametrize(
    ("op", "args", "options"),
    [
        (npx.activation, ["swish"], {}),
        (npx.softmax, [3], {}),
        (npx.softmax, [], {"use_length": True}),
        (npx.softmax, [], {"length": ROWS / 2}),
        (npx.softmax, [], {"length": np.zeros((6, 4, 2), int)}),
        (npx.softmax, [], {"dtype": int}),
        (npx.softmax, [], {"axes": 1}),
        (npx.masked_softmax, [X], {}),
        (npx.leaky_relu, [normal(4)], {}),
        (npx.convolution, [normal(2, 3, 3)], {}),
        (npx.convolution, [normal(2, 4, 7)], {}),
        (npx.convolution, [normal(2, 4, 3)], {"no_bias": False}),
        (npx.deconvolution, [normal(4, 2, 3), normal(3)], {}),
        (npx.pooling, [6], {}),
        (npx.pooling, [2], {"layout": "NHWC"}),
        (npx.fully_connected, [normal(3, 5)], {}),
        (npx.fully_connected, [normal(3, 20)], {"num_hidden": 0}),
        (npx.group_norm, [normal(4), normal(4), 3], {}),
        (npx.batch_norm, [normal(4)] * 4, {"eps": -1}),
        (npx.batch_norm, [normal(4)] * 4, {"axis": 3}),
        (npx.embedding, [normal(3, 2)], {"output_dim": 1}),
        (npx.embedding, [normal(0, 2)], {}),
        (npx.one_hot, [-1], {}),
        (npx.pick, [ROWS[:5]], {}),
        (npx.pick, [ROWS[0]], {}),
        (npx.pick, [ROWS], {"mode": "drop"}),
        (npx.sort, [], {"is_ascend": 2}),
        (npx.argsort, [], {"dtype": bool}),
        (npx.topk, [], {"k": 6}),
        (npx.topk, [], {"k": "1"}),
        (npx.topk, [], {"ret_typ": "all"}),
    ],
)
def test_errors_are_those_of_one_machine(op, args, options):
    with pytest.raises((IndexError, TypeError, ValueError)) as wanted:
        op(X, *args, **options)
    with computing_nothing(), pytest.raises(wanted.type) as got:
        op(LAZY, *args, **options)
    assert str(got.value) == str(wanted.value)


@pytest.mark.parametrize(
    ("error", "words", "op", "args"),
    [
        (ValueError, "mask", npx.masked_softmax, [X[:2] > 0]),
        (ValueError, "mask", npx.masked_softmax, [X[None] > 0]),
        (TypeError, "mask must be an array", npx.masked_softmax, [None]),
        (ValueError, "beta", npx.layer_norm, [normal(5), normal(1)]),
        (ValueError, "gamma", npx.batch_norm, [normal(1), *[normal(4)] * 3]),
        (ValueError, "b", npx.batch_dot, [X]),
        (ValueError, "bias", npx.fully_connected, [normal(3, 20), normal(1)]),
        (TypeError, "axis", npx.softmax, [1.0]),
        (AxisError, "axis", npx.sort, [-4]),
    ],
)
def test_bad_shapes_raise_at_once(error, words, op, args):
    refuses_lazily(error, words, op, LAZY, *args)


def test_data_is_not_broadcast_to_its_mask():
    refuses_lazily(ValueError, "mask", npx.masked_softmax, LAZY[:1], X > 0)


def test_out_and_device_are_refused():
    for op in (npx.relu, npx.sort, npx.topk):
        refuses_lazily(TypeError, "dask.array.store", op, LAZY, out=X.copy())
    refuses_lazily(TypeError, "out", npx.relu, X, out=LAZY)
    refuses_lazily(ValueError, "map_blocks", npx.sort, LAZY, device="opencl")
    assert_same(gather(npx.argsort(LAZY, device="cpu")), npx.argsort(X))


def test_masked_blocks_are_refused():
    refuses_lazily(TypeError, "dask.array.ma.filled", npx.relu, da.ma.masked_less(LAZY, 0))
    undeclared = LAZY.map_blocks(np.ma.masked_less, 0, meta=X)
    with pytest.raises(TypeError, match="softmax: data is a masked array"):
        npx.softmax(undeclared).compute()


@ffi.with_signature("npx.relu")
def own_operator(data, out=None):
    return ffi.get_function("npx.relu")(data, out)


@pytest.mark.parametrize(
    "call",
    [
        lambda: opsmith.vjp(npx.relu, LAZY),
        lambda: opsmith.vjp(npx.masked_softmax, X, LAZY > 0),
        lambda: opsmith.vjp(npx.relu, X)[1](LAZY),
        lambda: opsmith.to_device(LAZY, "cpu"),
        lambda: ffi.get_function("npx.relu")(LAZY, None),
        lambda: own_operator(LAZY),
        lambda: npx.relu([LAZY, LAZY]),
        lambda: npx.pick(LAZY, [[LAZY[0, 0, 0]] * 4] * 6),
        lambda: npx.relu(dask.delayed(X)),
        lambda: binary.pack(LAZY),
        lambda: binary.dense(X, X[0], scale=LAZY[0, :, 0]),
        lambda: binary.convolution(LAZY, X),
        lambda: binary.PackedBits.from_bytes(LAZY.astype("uint8")),
        lambda: binary.pack(X)[da.arange(2)],
    ],
)
def test_what_has_no_lazy_form_is_refused(call):
    with computing_nothing(), pytest.raises(TypeError, match=r"Dask.*compute"):
        call()


def test_keys_follow_the_arguments():
    def names():
        results = [npx.leaky_relu(LAZY, slope=slope) for slope in (0.0, -0.0, 0.1, np.float32(0.1))]
        results += [
            op(LAZY, axis) for op in (npx.softmax, npx.log_softmax, npx.sort) for axis in (0, 1)
        ]
        results += [npx.topk(LAZY, 0, k, "value", ascends) for k in (1, 2) for ascends in (0, 1)]
        results += [npx.fully_connected(LAZY, normal(2, 20, seed=seed)) for seed in (0, 1)]
        results += [npx.batch_dot(LAZY, LAZY, *flips) for flips in ((0, 1), (1, 0))]
        results += [*npx.layer_norm(LAZY, X[0, 0], X[0, 1], output_mean_var=True)]
        return [result.name for result in results]

    assert len(set(names())) == len(names())
    assert names() == names()


def test_a_numpy_operand_enters_the_graph_once():
    weight = normal(500, 200)
    y = npx.fully_connected(da.ones((50, 200), chunks=1), weight)
    (optimized,) = dask.optimize(y)
    for graph in (y.dask, optimized.dask):
        sizes = [len(pickle.dumps(task)) for task in dict(graph).values()]
        assert sum(size > weight.nbytes for size in sizes) == 1


def test_later_changes_to_the_arguments_do_not_reach_the_graph():
    weight, stride = normal(2, 4, 3), [2]
    y = npx.convolution(LAZY, weight, stride=stride)
    weight[:], stride[0] = 0, 1
    assert_right(gather(y), "convolution", [X, normal(2, 4, 3)], {"stride": 2})


def test_a_network_on_the_threaded_scheduler():
    def network(x):
        x = npx.relu(npx.convolution(x, normal(3, 4, 2)))
        x = npx.pooling(npx.sigmoid(x) - 1, kernel=2)
        return npx.softmax(npx.fully_connected(x, normal(7, 9)) * 2)

    got = network(LAZY + 1).compute(scheduler="threads")
    np.testing.assert_allclose(got, network(X + 1), rtol=1e-4)


def test_numpy_calls_load_nothing_of_it():
    code = """
        import sys, dask.array
        from opsmith import npx
        npx.softmax([1.0]), npx.sort([1.0])
        print("opsmith._dask.graph" in sys.modules)
    """
    assert run_python(code) == "False"
