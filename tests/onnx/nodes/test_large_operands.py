"""Nodes that change their method once their operands are large."""

import numpy as np
import pytest
from onnx_single_nodes import call, check, ints, laid_out, normal

X = normal(5, 18, 70)


def indices_along(axis, lowest=0):
    shape = list(X.shape)
    shape[axis] += 3
    return np.random.default_rng(axis + 3).integers(lowest, X.shape[axis], shape)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("exclusive", [0, 1])
@pytest.mark.parametrize("reverse", [0, 1])
def test_cumulative_sums(axis, exclusive, reverse):
    for x in (X, X[:1], (X * 100).astype(np.int32)):
        check("CumSum", x, ints(axis), exclusive=exclusive, reverse=reverse)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_gather_elements(axis):
    for indices in (indices_along(axis), indices_along(axis, lowest=-2).astype(np.int32)):
        got = call("GatherElements", laid_out(X, (2, 0, 1)), indices, axis=axis)
        np.testing.assert_array_equal(got, np.take_along_axis(X, indices, axis), strict=True)
    with pytest.raises(IndexError):
        call("GatherElements", X, indices_along(axis) + 1, axis=axis)


@pytest.mark.parametrize("reduction", ["add", "mul", "max", "min"])
def test_scatters_combine_repeated_indices(reduction):
    indices = indices_along(1, lowest=-2)
    check("ScatterElements", X, indices, normal(*indices.shape), axis=1, reduction=reduction)
    rows = ints([[4], [0], [-1], [4]])
    check("ScatterND", X, rows, normal(4, 18, 70), reduction=reduction)
    with pytest.raises(IndexError):
        call("ScatterND", X, rows + 1, normal(4, 18, 70), reduction=reduction)
