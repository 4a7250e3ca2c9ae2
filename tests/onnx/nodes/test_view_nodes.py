"""Nodes that give views."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx_single_nodes import axes_of, call, check, ints, laid_out, normal, tensors

X = normal(2, 3, 4)
BOUNDS = st.integers(-7, 7) | st.sampled_from([-(2**63), -(2**31), 2**31 - 1, 2**63 - 1])


@settings(max_examples=150)
@given(tensors(min_size=0), st.data())
def test_slice_clamps_as_onnxruntime_does(x, data):
    axes = data.draw(axes_of(x.ndim))
    starts, ends, steps = (
        ints([data.draw(kind) for _ in axes])
        for kind in (BOUNDS, BOUNDS, st.sampled_from([1, 1, 2, 9, -1, -2, -9]))
    )
    check("Slice", x, starts, ends, ints(axes), steps)


@settings(max_examples=25)
@given(tensors(min_rank=0), st.data())
def test_unsqueeze_and_squeeze(x, data):
    added = data.draw(st.integers(1, 3))
    axes = data.draw(axes_of(x.ndim + added, added))[:added]
    check("Unsqueeze", x, ints(axes))
    check("Squeeze", np.expand_dims(x, axes), ints(axes))


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Slice", [X], {"opset": 9, "starts": [1, -3], "ends": [9, -1], "axes": [0, 2]}),
        ("Squeeze", [X[:1, :, :1]], {"opset": 11, "axes": [-1]}),
        ("Squeeze", [X[:1, :, :1]], {}),
        ("Unsqueeze", [X], {"opset": 7, "axes": [4, 0]}),
        ("Split", [X], {"opset": 7, "axis": 2, "split": [1, 3], "outputs": 2}),
        ("Split", [X, ints([4])], {"axis": -1}),
        ("Split", [X], {"axis": 1, "num_outputs": 2, "outputs": 2}),
        ("Reshape", [X, ints([0, -1])], {}),
        ("Reshape", [X[:1, :1, :1], ints([])], {}),
        ("Expand", [X[:, :1], ints([5, 1, 0, 1])], {}),
        ("Expand", [X[:, :1], ints([3, 1])], {}),
        ("Expand", [X, ints([1, 1, 1, 1])], {}),
        ("Flatten", [X[:0]], {"axis": -1}),
    ],
)
def test_older_and_rarer_forms(op, inputs, attributes):
    check(op, *inputs, **attributes)


@pytest.mark.parametrize("dtype", ["f4", "f2", "i8", "u1", "?", "c8", "O"])
def test_reshape_copies_only_where_it_must(dtype):
    x = laid_out(np.abs(normal(2, 9, 10, 11) * 9).astype(dtype), (0, 2, 3, 1))
    for shape, is_view in [([2, 9, 110], True), ([2, 990], False)]:
        result = call("Reshape", x, ints(shape))
        np.testing.assert_array_equal(result, x.reshape(shape), strict=True)
        assert np.shares_memory(result, x) == is_view


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Reshape", [[-2, 4]], {}, "no size under -1"),
        ("Reshape", [[2, 3, 4, 0]], {}, "copies an axis"),
        ("Reshape", [[5, -1]], {}, "cannot reshape"),
        ("Reshape", [[[24]]], {}, "list of integers"),
        ("Flatten", [], {"axis": 4}, "axis 4 is out of bounds"),
        ("Squeeze", [[1]], {}, "size not equal to one"),
        ("Unsqueeze", [[4]], {}, "too many indices"),
        ("Unsqueeze", [[1, 1]], {}, "repeated axis"),
        ("Expand", [[2, 4]], {}, "does not broadcast"),
        ("Expand", [[-1, -1, 1, 1, 1]], {}, "no negative size"),
        ("Slice", [[0], [1], [0], [0]], {}, "step cannot be zero"),
        ("Slice", [[0, 0], [1, 1], [2, -1]], {}, "each axis once"),
        ("Slice", [[0, 0], [1]], {}, "equally long"),
        ("Split", [[1, 1]], {"axis": 1, "outputs": 2}, "does not split into the sizes"),
        ("Split", [[5, -1]], {"axis": 2, "outputs": 2}, "does not split into the sizes"),
        ("Split", [], {"axis": 1, "outputs": 2}, "2 equal parts"),
    ],
)
def test_bad_values_are_refused(op, inputs, attributes, message):
    with pytest.raises((ValueError, IndexError), match=message):
        call(op, X, *map(ints, inputs), **attributes)
