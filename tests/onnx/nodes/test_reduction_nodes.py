"""Reductions, in any memory order, on both sides of the size at which kernels take over."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx_single_nodes import axes_of, call, check, ints, laid_out, normal

FORMULAS = {
    "ReduceSum": np.sum,
    "ReduceMean": np.mean,
    "ReduceMax": np.max,
    "ReduceMin": np.min,
    "ReduceL1": lambda x, **how: np.sum(np.abs(x), **how),
    "ReduceL2": lambda x, **how: np.sqrt(np.sum(x * x, **how)),
    "ReduceSumSquare": lambda x, **how: np.sum(x * x, **how),
    "ReduceLogSumExp": lambda x, **how: np.log(np.sum(np.exp(x), **how)),
}


@settings(max_examples=60)
@given(st.lists(st.sampled_from([1, 2, 7, 18, 21]), min_size=3, max_size=4), st.data())
def test_against_float64(shape, data):
    dtype = data.draw(st.sampled_from(["f2", "f4", "f8"]))
    x = laid_out(normal(*shape, dtype=dtype) / 8, data.draw(st.permutations(range(len(shape)))))
    x = x[..., :: data.draw(st.sampled_from([1, 1, -1, 2]))]
    axes, keepdims = data.draw(axes_of(x.ndim)), data.draw(st.booleans())
    for op, formula in FORMULAS.items():
        got = call(op, x, ints(axes), keepdims=keepdims)
        want = formula(x.astype(np.longdouble), axis=tuple(axes), keepdims=keepdims)
        assert (got.shape, got.dtype) == (want.shape, x.dtype)
        terms = np.abs(x).sum(tuple(axes), float).max() if op == "ReduceSum" else 1
        rounding = 4 * np.finfo(dtype).eps
        np.testing.assert_allclose(got, want, rtol=rounding, atol=rounding * terms)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)])
@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMean"])
def test_long_sums_do_not_drift(op, order):
    x = laid_out(np.full((1, 3, 700, 700), 0.1, np.float32), order)
    want = FORMULAS[op](x.astype(float), axis=(2, 3), keepdims=True)
    np.testing.assert_allclose(call(op, x, ints([2, 3])), want, rtol=1e-6)


@pytest.mark.parametrize("size", [5, 3000])
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("op", ["ReduceSum", "ReduceMean", "ReduceMax", "ReduceLogSumExp"])
def test_infinities_and_nan(op, axis, size):
    x = np.zeros((3, size), np.float32)
    x[0], x[1, 2], x[2, 3] = -np.inf, np.nan, np.inf
    with np.errstate(all="ignore"):
        got = call(op, x if axis else x.T.copy(), ints([axis]), keepdims=0)
    np.testing.assert_array_equal(got, [-np.inf, np.nan, np.inf])


@pytest.mark.parametrize("op", sorted({*FORMULAS, "ReduceProd"} - {"ReduceLogSumExp"}))
def test_integers_and_axes_as_attributes(op):
    check(op, (normal(3, 4) * 9).astype(np.int32), opset=11, axes=[-1])


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("TopK", [normal(4, 9).round()], {"opset": 9, "k": 3, "outputs": 2}),
        ("TopK", [normal(9, 4).round().T, ints([4])], {"largest": 0, "outputs": 2}),
        ("TopK", [normal(9, 4), ints([0])], {"axis": 0, "outputs": 2}),
        ("ArgMin", [normal(9).round()], {"select_last_index": 1, "keepdims": 0}),
        ("Hardmax", [normal(2, 3, 4)], {"opset": 11}),
        ("CumSum", [normal(3, 4).T, ints(-2)], {"exclusive": 1, "reverse": 1}),
        ("CumSum", [np.arange(5, dtype=np.int32), ints(0)], {}),
    ],
)
def test_ranking_and_accumulating(op, inputs, attributes):
    check(op, *inputs, **attributes)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (0, 2, 3, 1)])
@pytest.mark.parametrize("last", [0, 1])
@pytest.mark.parametrize("op", ["ArgMax", "ArgMin"])
def test_the_classes_of_many_pixels(op, last, order):
    x = laid_out(normal(2, 5, 30, 31).round(), order)
    check(op, x, axis=1, select_last_index=last, keepdims=last)
    x[1, 2, 3, 4] = np.nan
    assert call(op, x, axis=1, select_last_index=last)[1, 0, 3, 4] == 2


@pytest.mark.parametrize(
    ("op", "steering", "message"),
    [
        ("ReduceSum", [2], "axis 2 is out of bounds"),
        ("ReduceSum", [1, -1], "each axis once"),
        ("TopK", [-1], "k must be 0 or more"),
        ("TopK", [4], "only 3 elements"),
    ],
)
def test_bad_values_are_refused(op, steering, message):
    with pytest.raises(ValueError, match=message):
        call(op, normal(2, 3), ints(steering))
