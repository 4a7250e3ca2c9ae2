"""The packed function that resamples any axes by the caller's tables."""

import numpy as np
import pytest
from helpers import assert_close, assert_same, normal, planted

from opsmith import ffi

by_tables = ffi.get_function("npx.resize.by_tables")


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("axes", [(), (0,), (3,), (0, 2), (1, 2), (2, 3), (0, 1, 2, 3)], ids=str)
def test_tables_in_any_order_with_missing_taps(axes, dtype):
    x, rng = normal(5, 12, 7, 45, dtype=dtype), np.random.default_rng(0)
    indices = [rng.integers(-1, x.shape[axis], (rng.integers(1, 30), 3)) for axis in axes]
    weights = [rng.random(each.shape) for each in indices]
    picks = [each[:, 0].clip(0) for each in indices]
    summed, picked = x.astype("float64"), x
    for axis, taps, weight, pick in zip(axes, indices, weights, picks, strict=True):
        terms = np.moveaxis(summed, axis, -1)[..., taps] * weight
        summed = np.moveaxis(terms.sum(-1, where=taps >= 0), -1, axis)
        picked = picked.take(pick, axis)
    allowed = 16 * np.finfo(dtype).eps * abs(summed).max()
    assert_close(by_tables(x, axes, indices, weights, None), summed, atol=allowed)
    assert_same(by_tables(x, axes, picks, None, None), picked)


@pytest.mark.usefixtures("every_isa")
def test_a_missing_tap_reads_nothing():
    x = planted(np.ones((4, 3), "float32"), np.s_[:, ::2], np.nan)
    y = by_tables(x, 1, [np.array([[1, -1], [-1, -1], [1, 0]])], [np.ones((3, 2))], None)
    assert_same(y, np.tile(np.float32([1, 0, np.nan]), (4, 1)))


@pytest.mark.parametrize(
    ("error", "name", "axes", "indices", "weights"),
    [
        (IndexError, "indices", 1, [[0, 3]], None),
        (IndexError, "indices", 1, [[0, -1]], None),
        (IndexError, "indices", 1, [[[0], [-2]]], [[[1.0], [1.0]]]),
        (TypeError, "indices", 1, [[0.0, 1.0]], None),
        (TypeError, "weights", 1, [[[0], [1]]], [[[1], [1]]]),
        (ValueError, "indices", 1, [[[0], [1]]], None),
        (ValueError, "indices", (0, 1), [[0, 1]], None),
        (ValueError, "weights", 1, [[[0], [1]]], [[[1.0]]]),
        (ValueError, "weights", 1, [[[0], [1]]], []),
        (ValueError, "axes", (1, 0), [[0, 1], [0, 1]], None),
        (ValueError, "axes", 2, [[0, 1]], None),
    ],
)
def test_bad_tables(error, name, axes, indices, weights):
    out = np.zeros((2, 2))
    with pytest.raises(error, match=f"^resize: {name}"):
        by_tables(np.ones((2, 3)), axes, indices, weights, out)
    assert not out.any()
