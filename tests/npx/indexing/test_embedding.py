"""embedding and one_hot."""

import numpy as np
import pytest
import reference
from helpers import LENGTHS, assert_close, assert_same, normal, refuses
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from layouts import LAYOUTS, WRITABLE_LAYOUTS

import opsmith
from opsmith import npx, vjp

DTYPES = ["bool", "int8", "uint16", "int32", "int64", "float16", "float32", "float64"]
TABLE = np.array([[10.0], [20.0], [30.0]])


def indices(low, high, *shape):
    return np.random.default_rng([high, *shape]).integers(low, high, shape)


def summed(grad, rows, count):
    table = np.zeros((count, grad.shape[-1]))
    np.add.at(table, rows, grad)
    return table


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("width", [0, 2, 3, *LENGTHS, 2049])
@pytest.mark.parametrize(("count", "rows"), [(0, 3), (40, 100), (700, 20)])
def test_embedding_and_its_gradient(width, count, rows, dtype):
    data, weight = indices(0, rows, count), normal(rows, width, dtype=dtype)
    grad = normal(count, width, dtype=dtype)
    result, pullback = vjp(npx.embedding, data, weight)
    assert_same(result, weight[data])
    nothing, gradient = pullback(grad)
    assert (nothing, gradient.dtype) == (None, dtype)
    assert_close(gradient, summed(grad, data, rows), atol=64 * np.finfo(dtype).eps)


@given(
    array_shapes(min_dims=0, min_side=0),
    st.sampled_from(DTYPES),
    st.sampled_from(["int8", "int64", "float32"]),
    st.sampled_from(["clip", "wrap"]),
)
def test_embedding_of_any_shape_and_dtype(shape, dtype, index_dtype, mode):
    data = (indices(-40, 40, *shape) / 4).astype(index_dtype)
    weight = indices(0, 99, 6, 5).astype(dtype)
    want = reference.embedding(data, weight, mode=mode)
    assert_same(npx.embedding(data, weight, 6, 5, mode=mode), want)


@pytest.mark.parametrize(
    ("mode", "rows"), [("clip", [0, 2, 0, 2]), ("wrap", [2, 0, 2, 1])], ids=["clip", "wrap"]
)
def test_the_gradient_goes_to_the_row_that_was_taken(mode, rows):
    result, pullback = vjp(npx.embedding, [-1, 3, -4, 2**32], TABLE, mode=mode)
    grad = np.array([[1.0], [2], [4], [8]])
    assert_same(result, TABLE[rows])
    assert_same(pullback(grad)[1], summed(grad, rows, 3))


@pytest.mark.usefixtures("every_isa")
def test_the_gradient_is_the_same_at_every_thread_count():
    data = np.random.default_rng(0).zipf(1.3, 20_000)
    _, pullback = vjp(npx.embedding, data, normal(500, 67))
    grad, found = normal(20_000, 67), set()
    for threads in (1, 2, 3, 7):
        opsmith.set_num_threads(threads)
        found.add(pullback(grad)[1].tobytes())
    assert len(found) == 1


def test_a_long_sum_does_not_stall():
    grad = np.ones((10_001, 1), "float32")
    grad[0] = 2**24
    _, pullback = vjp(npx.embedding, np.zeros(10_001, int), normal(1, 1))
    assert pullback(grad)[1] == 2**24 + 10_000


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.__name__)
def test_any_layout(layout):
    data, weight, grad = indices(0, 7, 3, 4), normal(7, 5), normal(3, 4, 5)
    result, pullback = vjp(npx.embedding, layout(data), layout(weight))
    assert_same(result, weight[data])
    assert_close(pullback(layout(grad))[1], summed(grad, data, 7), atol=1e-6)
    assert_same(npx.one_hot(layout(data), 7), np.eye(7, dtype="float32")[data])


def test_a_table_is_read_in_place():
    table = np.broadcast_to(np.float32([1, 2, 3]), (2**40, 3))
    assert_same(npx.embedding([2**39], table), table[:1])


@pytest.mark.parametrize("layout", [np.copy, *WRITABLE_LAYOUTS], ids=lambda f: f.__name__)
def test_out(layout):
    out = layout(np.full((2, 3), 7, "float32"))
    assert npx.one_hot([2, 0], 3, out=out) is out
    assert out.tolist() == [[0, 0, 1], [1, 0, 0]]
    assert npx.embedding([1, 0], out[:, ::-1], out=out) is out
    assert out.tolist() == [[0, 0, 1], [1, 0, 0]]


@pytest.mark.parametrize(
    ("error", "word", "data", "weight", "options"),
    [
        (IndexError, "3", [0, 3], TABLE, {"mode": "raise"}),
        (IndexError, "1", [0, -1], TABLE, {"mode": "raise"}),
        (IndexError, "weight", [0, 0], TABLE[:0], {}),
        (ValueError, "data", [0, np.nan], TABLE, {}),
        (ValueError, "data", [0, np.inf], TABLE, {"mode": "wrap"}),
        (ValueError, "data", np.zeros((1,) * 64), TABLE, {}),
        (ValueError, "weight", [0, 1], TABLE[0], {}),
        (ValueError, "input_dim", [0, 1], TABLE, {"input_dim": 4}),
        (ValueError, "output_dim", [0, 1], TABLE, {"output_dim": 4}),
        (ValueError, "mode", [0, 1], TABLE, {"mode": "clamp"}),
        (TypeError, "weight", [0, 1], None, {}),
        (TypeError, "data", ["a", "b"], TABLE, {}),
    ],
)
def test_bad_embedding(error, word, data, weight, options):
    out = np.zeros((2, 1))
    refuses(error, word, npx.embedding, data, weight, **options, out=out)
    assert not out.any()


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("values", [(), (0, 3), (5.5, 1.0)], ids=str)
def test_one_hot(threads, dtype, values):
    opsmith.set_num_threads(threads)
    for shape, depth in [
        ((), 3),
        ((0, 2), 3),
        ((4,), 0),
        ((3, 5), 1),
        ((9001,), 10),
        ((40,), 9001),
    ]:
        data = indices(-2, depth + 2, *shape)
        want = reference.one_hot(data, depth, *values, dtype=dtype)
        assert_same(npx.one_hot(data, depth, *values, dtype=dtype), want)


def test_one_hot_truncates_and_ignores_what_is_out_of_range():
    y = npx.one_hot(np.array([-0.9, 1.9, -1, 2, np.inf, 2.0**32]), 2)
    assert_same(y, np.float32([[1, 0], [0, 1], [0, 0], [0, 0], [0, 0], [0, 0]]))
    assert not npx.one_hot(np.uint64([2**64 - 1, 2**32]), 2).any()


def test_one_hot_keeps_its_values_exactly():
    assert npx.one_hot(0, 2, 2**53 + 1, np.int8(-1), "int64").tolist() == [2**53 + 1, -1]
    assert npx.one_hot(0, 2, 0, -np.inf).tolist() == [0, -np.inf]
    assert np.signbit(npx.one_hot(0, 2, off_value=-0.0)[1])


@pytest.mark.parametrize(
    ("error", "word", "options"),
    [
        (ValueError, "depth", {"depth": -1}),
        (TypeError, "depth", {"depth": 2.0}),
        (TypeError, "depth", {"depth": None}),
        (ValueError, "too large", {"depth": 2**62}),
        (ValueError, "data", {"data": np.array([np.nan])}),
        (ValueError, "on_value", {"on_value": 300, "dtype": "uint8"}),
        (ValueError, "on_value", {"on_value": 1e6, "dtype": "float16"}),
        (ValueError, "off_value", {"off_value": np.nan, "dtype": "int32"}),
        (TypeError, "off_value", {"off_value": [1, 2]}),
        (TypeError, "on_value", {"on_value": "1"}),
        (TypeError, "dtype", {"dtype": "complex64"}),
        (TypeError, "dtype", {"dtype": "complex64", "on_value": 2}),
        (TypeError, "dtype", {"dtype": "real", "on_value": 2}),
    ],
)
def test_bad_one_hot(error, word, options):
    refuses(error, word, npx.one_hot, **{"data": np.arange(2), "depth": 2, **options})
