"""softmax and log_softmax."""

import numpy as np
import pytest
from helpers import (
    LENGTHS,
    THREADED_LENGTHS,
    assert_close,
    assert_same,
    check,
    normal,
    planted,
    refuses,
)
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from numpy import inf, nan
from numpy.exceptions import AxisError

from opsmith import npx

both = pytest.mark.parametrize("op", [npx.softmax, npx.log_softmax], ids=lambda op: op.__name__)
X = normal(2, 3)


def check_each_kernel(op, row, **options):
    """Check `row` alone, then among ordinary rows and among ordinary columns."""
    check(op, row, **options)
    for position in (0, -1):
        rows = planted(normal(19, len(row), dtype=row.dtype), position, row)
        check(op, rows, **options)
        check(op, rows.T.copy(), axis=0, **options)


@pytest.mark.usefixtures("every_target")
class TestValues:
    @both
    def test_every_row_length(self, op, dtype):
        for length in [*range(1, 70), 127, 128, 129, 1000]:
            check(op, 3 * normal(19, length, dtype=dtype))

    @both
    def test_every_row_count(self, op, dtype):
        for count in [*range(1, 35), *LENGTHS]:
            check(op, normal(count, 5, dtype=dtype))
            check(op, normal(2, 5, count, dtype=dtype), axis=1)

    @both
    @pytest.mark.parametrize("axis", [0, 1, -1])
    def test_threaded_shapes(self, op, dtype, axis):
        for shape in [(3, 1000, 23), (701, 10, 11), (2, 2, 17_001), (130, 257, 1)]:
            check(op, 3 * normal(*shape, dtype=dtype), axis=axis)

    @both
    def test_narrow_inner_axis(self, op, dtype):
        for inner in [2, 3, 8, 15, 17, 27, 33, 63]:
            for outer, count in [(8, 1), (37, 5), (9, 127), (2, 128), (1, 1001)]:
                x = 3 * normal(outer, count, inner, dtype=dtype) - 200
                check(op, x, axis=1, temperature=0.5)
                for value in (1000, -inf, inf, nan):
                    check(op, planted(x, (-1, -1, inner // 2), value), axis=1)
                want = check(op, x, axis=1)
                assert_same(op(x, axis=1, out=x), want)

    @both
    def test_long_rows(self, op, dtype):
        for length in THREADED_LENGTHS:
            for position in (0, -1):
                check(op, planted(normal(length, dtype=dtype), position, 9))

    @both
    @pytest.mark.parametrize("value", [1000, -1000, -inf, inf, nan], ids=str)
    def test_one_odd_value(self, op, dtype, value):
        for length in [*LENGTHS, 31, 32, 33]:
            for position in (0, -1):
                check_each_kernel(op, planted(normal(length, dtype=dtype), position, value))

    @both
    @pytest.mark.parametrize("value", [-2e4, 3e8, 3e38, -3e38, -inf], ids=str)
    def test_constant_rows(self, op, dtype, value):
        for length in [4, *LENGTHS]:
            check_each_kernel(op, np.full(length, value, dtype))

    @both
    def test_nan_among_minus_infinities(self, op, dtype):
        for length in LENGTHS:
            for position in (0, -1):
                assert np.isnan(op(planted(np.full(length, -inf, dtype), position, nan))).all()

    @both
    def test_odd_values_in_threaded_calls(self, op, dtype):
        for shape in [(7001, 7), (101, 401), (2, 40_001)]:
            x = normal(*shape, dtype=dtype)
            x[0, 0], x[-1, -1] = nan, -inf
            check(op, x)
            check(op, x.T.copy(), axis=0)

    def test_known_results(self, dtype):
        for op, row, want in [
            (npx.softmax, [1000, 1001], [0.268941, 0.731059]),
            (npx.softmax, [-inf, 0, 0], [0, 0.5, 0.5]),
            (npx.softmax, [-2e4, -2e4], [0.5, 0.5]),
            (npx.softmax, [nan, -inf], [nan, nan]),
            (npx.softmax, [inf, 1], [nan, nan]),
            (npx.softmax, [-inf, -inf], [nan, nan]),
            (npx.log_softmax, [3e8] * 4, [-1.386294] * 4),
            (npx.log_softmax, [0, -200], [0, -200]),
        ]:
            assert_close(op(np.array(row, dtype)), want, atol=1e-6)

    def test_minus_infinity_gives_an_exact_zero(self, dtype):
        for length in LENGTHS[1:]:
            assert npx.softmax(planted(normal(length, dtype=dtype), -1, -inf))[-1] == 0

    @pytest.mark.parametrize(("shape", "axis"), [((2**20,), 0), ((2**18, 3), 0)])
    def test_long_sums_do_not_drift(self, shape, axis):
        # Equal terms round the same way each time, which is the worst case for a plain sum.
        y = npx.softmax(planted(np.zeros(shape, "float32"), 0, 1), axis)
        assert_close(y.sum(axis, dtype="float64"), np.ones(shape[1:]), atol=1e-5)

    @both
    @pytest.mark.parametrize("temperature", [0.25, 3.0, -2.0, 0.0])
    def test_temperature(self, op, dtype, temperature):
        for length in (7, 65):
            check_each_kernel(op, normal(length, dtype=dtype), temperature=temperature)

    @both
    def test_negative_temperature_is_stable(self, op, dtype):
        for length in (7, 65):
            row = planted(normal(length, dtype=dtype), -1, -1000)
            check_each_kernel(op, row, temperature=-1.0)

    @both
    @pytest.mark.parametrize("axis", [0, 1, 2, -2])
    def test_length(self, op, dtype, axis):
        for shape in [(3, 4, 5), (17, 40, 65)]:
            x = normal(*shape, dtype=dtype)
            length = np.random.default_rng(0).integers(-1, shape[axis] + 3, x.sum(axis).shape)
            check(op, x, axis=axis, length=length)
            check(op, x, axis=axis, length=length.astype("int32"), use_length=True, temperature=2)

    @both
    def test_length_hides_odd_values(self, op, dtype):
        for size in LENGTHS:
            x = planted(normal(3, size + 1, dtype=dtype), (..., -1), [nan, inf, 1e30])
            check(op, x, length=np.full(3, size))

    @both
    @given(shape=array_shapes(max_dims=4, max_side=12), data=st.data())
    def test_any_shape_and_axis(self, op, shape, data):
        axis = data.draw(st.integers(-len(shape), len(shape) - 1))
        dtype = data.draw(st.sampled_from(["float16", "float32", "float64"]))
        check(op, 4 * normal(*shape, dtype=dtype), axis=axis)

    @both
    def test_against_pytorch(self, op, dtype, torch):
        x = 3 * normal(5, 33, 70, dtype=dtype)
        precision = 64 * np.finfo(dtype).eps
        for axis in range(3):
            want = getattr(torch, op.__name__)(torch.from_numpy(x).double(), axis)
            assert_close(op(x, axis), want.numpy(), rtol=precision, atol=precision)


@both
class TestOptions:
    def test_second_argument_is_the_axis(self, op):
        assert_same(op(X, 0), check(op, X, axis=0))

    def test_axis_none_is_the_last(self, op):
        assert_same(op(X, axis=None), op(X))

    @pytest.mark.parametrize("axis", [0, -1, None])
    def test_zero_dimensions(self, op, axis):
        check(op, np.array(3, "float32"), axis=axis)

    @pytest.mark.parametrize("shape", [(0,), (0, 3), (2, 0), (2, 0, 3)])
    def test_empty(self, op, shape):
        for axis in range(len(shape)):
            check(op, normal(*shape), axis=axis)

    @pytest.mark.parametrize("source", ["float16", "float32", "float64", "int32"])
    @pytest.mark.parametrize("target", ["float16", "float32", "float64"])
    def test_dtype(self, op, source, target):
        x = (3 * normal(4, 9)).astype(source)
        got = op(x, dtype=target)
        assert got.dtype == target
        coarsest = max(np.finfo(target).eps, np.finfo("float32").eps * 64)
        assert_close(got, op(x.astype("float64")), rtol=coarsest, atol=coarsest)

    def test_narrow_dtype_does_not_round_the_input(self, op):
        check(op, np.array([70_000, 70_001], "float32"), dtype="float16")
        check(op, np.array([1e10, 1e10 + 1]), dtype="float32")

    def test_length_of_one_dimensional_data(self, op):
        check(op, normal(5), length=np.array([3]))

    def test_length_is_clamped(self, op):
        check(op, X, length=[2**32 + 1, -(2**63)])
        check(op, X, length=np.array([2**64 - 1, 2], "uint64"))

    @pytest.mark.parametrize(
        ("error", "argument", "options"),
        [
            (AxisError, "axis", {"axis": 2}),
            (AxisError, "axis", {"axis": -3}),
            (AxisError, "axis", {"axis": 2**32}),
            ((AxisError, ValueError), "axis", {"axis": 2**64}),
            (TypeError, "axis", {"axis": 1.0}),
            (TypeError, "axis", {"axis": "last"}),
            (TypeError, "temperature", {"temperature": "hot"}),
            (ValueError, "length", {"use_length": True}),
            (ValueError, "length", {"length": np.array([1, 2, 3])}),
            (ValueError, "length", {"length": np.array([1])}),
            (TypeError, "length", {"length": np.array([1.0, 2.0])}),
            ((TypeError, ValueError), "dtype", {"dtype": "int32"}),
            ((TypeError, ValueError), "dtype", {"dtype": "complex64"}),
            ((TypeError, ValueError), "dtype", {"dtype": "no such type"}),
        ],
        ids=str,
    )
    def test_bad_options(self, op, error, argument, options):
        refuses(error, argument, op, X, **options)

    def test_bad_axis_of_zero_dimensions(self, op):
        refuses(AxisError, "axis", op, np.array(1.0), axis=1)


@pytest.mark.usefixtures("every_target")
def test_a_confident_answer_has_a_loss():
    assert_close(npx.log_softmax(np.float32([20, 0])), [-2.0611537e-09, -20], rtol=1e-6)
    assert_close(npx.log_softmax([40.0, 0]), [-4.248354255291589e-18, -40], rtol=1e-14)


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize(
    "shape", [(3, 5, 1), (99, 5, 1), (3, 300, 1), (2, 5000, 1), (20, 7, 3), (2, 300, 3), (2, 9, 70)]
)
def test_small_losses_keep_their_digits_on_every_path(dtype, shape, is_masked):
    x, keep = normal(*shape, dtype=dtype), np.ones(shape, bool)
    best = np.random.default_rng(0).integers(0, shape[1], (shape[0], 1, shape[2]))
    others = np.exp(x.astype(float) - 32)
    np.put_along_axis(x, best, 32, 1), np.put_along_axis(others, best, 0, 1)
    y = npx.masked_log_softmax(x, keep, 1) if is_masked else npx.log_softmax(x, 1)
    want = -np.log1p(others.sum(1, keepdims=True))
    # The rounding of x - 32 is a relative error in its power.
    assert_close(np.take_along_axis(y, best, 1), want, rtol=48 * np.finfo(dtype).eps)
