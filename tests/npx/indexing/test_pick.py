"""pick."""

import numpy as np
import pytest
from helpers import LENGTHS, THREADED_LENGTHS, assert_same, check, normal, planted, refuses
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from numpy import inf, nan
from numpy.exceptions import AxisError

from opsmith import npx

INTEGERS = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8"]
ROW = np.array([10.0, 20.0, 30.0])
X = normal(2, 3)

lenient_modes = pytest.mark.parametrize("mode", ["clip", "wrap"])


def indices(shape, low, high):
    return np.random.default_rng(0).integers(low, high, shape)


@pytest.mark.usefixtures("every_target")
class TestValues:
    @pytest.mark.parametrize(
        ("index", "clip", "wrap"), [(-1, 10, 30), (3, 30, 10), (-4, 10, 30), (2**32, 30, 20)]
    )
    def test_out_of_range(self, index, clip, wrap):
        for n in LENGTHS + THREADED_LENGTHS:
            data = np.tile(ROW, (n, 1))
            for position in (0, -1):
                where = planted(np.ones(n, "int64"), position, index)
                for mode, value in [("clip", clip), ("wrap", wrap)]:
                    want = planted(np.full(n, 20.0), position, value)
                    assert_same(npx.pick(data, where, mode=mode), want)
                    assert_same(npx.pick(data, where.astype("float64"), mode=mode), want)

    @pytest.mark.parametrize(
        ("error", "mode", "index"),
        [
            (IndexError, "raise", -1.0),
            (IndexError, "raise", 3),
            (IndexError, "raise", -1),
            (IndexError, "raise", 2**32),
            (IndexError, "raise", inf),
            (ValueError, "raise", nan),
            (ValueError, "clip", nan),
            (ValueError, "wrap", nan),
        ],
    )
    def test_refused_index_leaves_out_alone(self, error, mode, index):
        for n in LENGTHS + THREADED_LENGTHS:
            data, out = np.tile(ROW, (n, 1)), np.zeros(n)
            for position in (0, -1):
                where = planted(np.ones(n, type(index)), position, index)
                refuses(error, "index", npx.pick, data, where, mode=mode, out=out)
                assert not out.any()

    @pytest.mark.parametrize("axis", [0, 1, 2])
    def test_threaded_shapes(self, axis):
        shape = [191, 193]
        index = indices(shape, 0, 5)
        shape.insert(axis, 5)
        check(npx.pick, normal(*shape), index, axis=axis, mode="raise")

    @lenient_modes
    @given(shape=array_shapes(min_dims=2, max_dims=5), keepdims=st.booleans(), data=st.data())
    def test_any_shape_and_axis(self, mode, shape, keepdims, data):
        x, axis = normal(*shape), data.draw(st.integers(-len(shape), len(shape) - 1))
        index = indices(x.sum(axis, keepdims=data.draw(st.booleans())).shape, -9, 9)
        check(npx.pick, x, index, axis=axis, mode=mode, keepdims=keepdims)


def test_against_pytorch(torch):
    x, index = normal(5, 7, 9), indices((5, 1, 9), 0, 7)
    want = torch.gather(torch.from_numpy(x), 1, torch.from_numpy(index))
    assert_same(npx.pick(x, index, axis=1, keepdims=True), want.numpy())


def test_default_mode_clips():
    assert_same(npx.pick(ROW, np.array([-1])), np.array([10.0]))


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integer_data_stays_exact(dtype):
    info = np.iinfo(dtype)
    check(npx.pick, np.array([[0, info.max], [info.min, 1]], dtype), np.array([1.0, 0.0]))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_float_data_keeps_its_bits(dtype):
    data = np.array([[nan, 1], [-0.0, 1], [-inf, 1]], dtype)
    assert check(npx.pick, data, np.zeros(3)).tobytes() == data[:, 0].tobytes()


@lenient_modes
@pytest.mark.parametrize("dtype", INTEGERS)
def test_extreme_integer_indices(mode, dtype):
    info = np.iinfo(dtype)
    check(npx.pick, normal(3, 7), np.array([info.min, 2, info.max], dtype), mode=mode)


@lenient_modes
@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_float_indices_are_truncated_first(mode, dtype):
    check(npx.pick, normal(5, 3), np.array([-0.9, 0.9, 2.9, -1.5, 3.5], dtype), mode=mode)


def test_fractions_within_range_do_not_raise():
    check(npx.pick, X, np.array([-0.9, 2.9]), mode="raise")


@lenient_modes
def test_float_indices_beyond_int64(mode):
    check(npx.pick, normal(4, 7), np.array([2.0**63, -(2.0**64), 1e300, -1e300]), mode=mode)


def test_infinite_indices_clip():
    assert_same(npx.pick(np.tile(ROW, (2, 1)), np.array([inf, -inf])), np.array([30.0, 10.0]))


def test_infinite_index_cannot_wrap():
    refuses((ValueError, IndexError), "index", npx.pick, ROW, np.array([inf]), mode="wrap")


def test_index_that_float32_cannot_hold():
    data = planted(np.zeros(2**24 + 2, "int8"), 2**24 + 1, 7)
    for dtype in ("int32", "int64", "float64"):
        assert_same(npx.pick(data, np.array([2**24 + 1], dtype)), np.array([7], "int8"))


def test_strided_data_is_read_in_place():
    # A copy would take 24 TiB.
    data = np.broadcast_to(ROW[:, None], (3, 2**40))
    assert_same(npx.pick(data, np.array([0, 2**33, 2**40 - 1]), mode="raise"), ROW)


@pytest.mark.parametrize("shape", [(0, 3), (2, 0, 3)])
def test_empty_batch(shape):
    check(npx.pick, normal(*shape), np.zeros(shape[:-1], "int64"))


@pytest.mark.parametrize("mode", ["clip", "wrap", "raise"])
def test_empty_axis(mode):
    refuses(IndexError, "axis|index", npx.pick, normal(2, 0), np.zeros(2, "int64"), mode=mode)


@pytest.mark.parametrize(
    ("error", "argument", "changes"),
    [
        (ValueError, "index", {"index": np.zeros(3, "int64")}),
        (ValueError, "index", {"index": np.zeros(1, "int64")}),
        (ValueError, "index", {"index": np.zeros((1, 2), "int64")}),
        (ValueError, "index", {"index": np.zeros((2, 3), "int64")}),
        (ValueError, "index", {"index": 0}),
        (TypeError, "index", {"index": None}),
        (AxisError, "axis", {"axis": 2}),
        (AxisError, "axis", {"axis": -3}),
        (AxisError, "axis", {"axis": 2**32 + 1}),
        ((TypeError, ValueError), "axis", {"axis": None}),
        (ValueError, "axis|data", {"data": np.array(1.0), "index": 0}),
        (ValueError, "mode", {"mode": "clamp"}),
    ],
)
def test_bad_arguments(error, argument, changes):
    refuses(error, argument, npx.pick, **{"data": X, "index": np.zeros(2, "int64")} | changes)
