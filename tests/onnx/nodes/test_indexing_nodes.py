"""Gathers and scatters."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx_single_nodes import axes_of, call, check, ints, normal, tensors

from opsmith import prepare

X = normal(4, 3)
WORDS = np.array([["a", "bc"], ["", "a"]], object)


@settings(max_examples=40)
@given(tensors(), st.sampled_from([(), (0,), (3,), (2, 2)]), st.sampled_from("il"), st.data())
def test_gather(x, shape, dtype, data):
    axis = data.draw(axes_of(x.ndim))[0]
    indices = np.random.default_rng(0).integers(-x.shape[axis], x.shape[axis], shape, dtype)
    check("Gather", x, np.asarray(indices), axis=axis)


@pytest.mark.parametrize("indices", [2, -1, [[0, -4], [3, 3]]])
def test_gather_from_a_prepared_weight(indices):
    result = call("Gather", prepare(X), ints(indices))
    np.testing.assert_array_equal(result, X[ints(indices)], strict=True)


@pytest.mark.parametrize("table", [X, X[:, 0], X.T[:, :, None].swapaxes(0, 1), prepare(X)])
@pytest.mark.parametrize("indices", [4, -5, [0, 4], [-1, -5]])
def test_gather_out_of_range_is_an_error(table, indices):
    with pytest.raises(IndexError, match=str(np.ravel(indices)[-1])):
        call("Gather", table, ints(indices))


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Gather", [WORDS[0], ints(1)], {}),
        ("GatherElements", [X, ints([[-1, 0], [2, 2]])], {}),
        ("GatherND", [normal(2, 3, 4), ints([[[-1], [0]], [[2], [2]]])], {"batch_dims": 1}),
        ("GatherND", [X, ints([1, -1])], {}),
        ("Scatter", [X, ints([[2], [-1]]), X[:2, :1] + 1], {"opset": 9, "axis": 1}),
        ("ScatterElements", [X, ints([[1, 1], [1, -3]]), X[:2, :2]], {"reduction": "add"}),
        ("ScatterND", [X, ints([[-1], [3]]), X[:2]], {"reduction": "mul"}),
        ("ScatterND", [X, ints([2]), X[0]], {}),
        ("OneHot", [ints([[0, -1], [3, -4]]), ints(3), normal(2)], {"axis": 1}),
        ("Unique", [WORDS], {"outputs": 4, "sorted": 0}),
        ("Unique", [ints([[2, 1], [0, 5], [2, 1]])], {"axis": 0}),
        ("ReverseSequence", [X, ints([0, 4, 2])], {}),
        ("NonZero", [X.T > 0], {}),
    ],
)
def test_rarer_forms(op, inputs, attributes):
    check(op, *inputs, **attributes)


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("GatherElements", [ints([[4]])], "out of bounds"),
        ("GatherElements", [ints([0])], "must have 2 axes"),
        ("GatherND", [ints([[0, 3]])], "out of bounds"),
        ("ScatterElements", [ints([[0, 1]]), X[:1, :1]], "updates must have shape"),
        ("ScatterND", [ints([[-5]]), X[:1]], "out of bounds"),
        ("ScatterND", [ints([[0], [1]]), X[0]], "updates must have shape"),
        ("ReverseSequence", [ints([5, 1, 1])], "sequence_lens must be in"),
    ],
)
def test_bad_values_are_refused(op, inputs, message):
    with pytest.raises((ValueError, IndexError), match=message):
        call(op, X, *inputs)


def test_a_cache_is_not_written_past_its_end():
    with pytest.raises(IndexError, match="write_indices must be in"):
        call("TensorScatter", normal(1, 4, 3), normal(1, 2, 3), ints([3]))
