"""The judge of a model's outputs."""

import math

import numpy as np
import pytest

from opsmith.bench._checking.models import ModelReference, relative_error


@pytest.mark.parametrize(
    ("answer", "wanted", "error"),
    [
        ([3, 4.5], [3, 4.0], 0.1),
        ([3e300, 4.5e300], [3e300, 4e300], 0.1),
        ([3, 4.5, np.nan, -np.inf], [3, 4, np.nan, -np.inf], 0.1),
        ([3, np.nan], [3, 4.0], math.inf),
        ([3, 4.0], [3, np.inf], math.inf),
        ([1e-9], [0.0], math.inf),
        ([0.0], [0.0], 0),
        ([], [], 0),
        (1.5, 1.0, 0.5),
        (np.uint8([30, 35]), np.uint8([30, 40]), 0.1),
        ([100_001, 7], [100_000, 7], 0.5),
        (["a", "bc"], ["a", "b"], 0.5),
    ],
)
def test_relative_error(answer, wanted, error):
    assert relative_error(np.asarray(answer), np.asarray(wanted)) == pytest.approx(error)


def test_each_output_is_held_to_the_bound_and_the_form():
    small, large = np.ones(4, "f"), np.full(4, 1e6, "f")
    judge = ModelReference("peer", [large, small]).judge
    assert judge([large, small * 1.0005]).relative_error == pytest.approx(5e-4, rel=1e-3)
    assert "output 2 has a relative error of 0.1 against peer" in judge([large, small * 1.1]).fault
    assert "output 2 is float64 (4,)" in judge([large, np.ones(4)]).fault
    assert "output 1 is float32 (1, 4)" in judge([large[None], small]).fault
    assert "NaNs" in judge([large, small * np.nan]).fault
    assert "1 outputs" in judge([large]).fault
    assert not ModelReference("peer", [small], 0.2).judge([small * 1.1]).fault
    half = small.astype("float16")
    assert not ModelReference("peer", [half]).judge([half * 1.005]).fault
