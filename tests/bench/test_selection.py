import numpy as np
import pytest

from opsmith.bench._errors import UsageError
from opsmith.bench._inputs import generate
from opsmith.bench._operators import OPERATORS, describe_inputs
from opsmith.bench._selection import OPERATOR_NAMES, require_memory, select
from opsmith.bench._suites import CASES


@pytest.mark.parametrize("suite", ["calls", "nn"])
def test_each_suite_covers_every_operator(suite):
    selection = select([suite])
    assert {case.operator for case in selection.cases} >= set(OPERATOR_NAMES)
    assert selection.skipped == []


def test_keys_are_unique():
    assert len({case.key for case in CASES}) == len(CASES)


def test_an_operator_selects_its_cases_from_every_suite():
    cases = select(["softmax"]).cases
    assert {(case.suite, case.operator) for case in cases} == {
        ("calls", "softmax"),
        ("nn", "softmax"),
    }


def test_overlapping_names_select_a_case_once():
    assert select(["nn", "calls", "softmax"]).cases == select(["nn", "calls"]).cases


def test_shapes_axes_and_dtypes_multiply():
    cases = select(
        ["softmax"], shapes=["2x3", "4x5"], axes=[0, 1], dtypes=["float16", "float64"]
    ).cases
    assert len({(case.shapes, case.options["axis"], case.dtype) for case in cases}) == 8


@pytest.mark.parametrize("operator", OPERATOR_NAMES)
def test_the_shape_that_errors_suggest_is_accepted(operator):
    assert select([operator], shapes=[OPERATORS[operator].example]).skipped == []


def test_groups_follow_from_the_weight():
    (case,) = select(["convolution"], shapes=["1x8x5x5,4x2x3x3"]).cases
    assert case.options == {"num_group": 4}


def test_operators_that_cannot_take_a_shape_are_skipped_with_a_reason():
    selection = select(["softmax", "pooling"], shapes=["4x5"])
    assert [case.operator for case in selection.cases] == ["softmax"]
    assert selection.skipped == [
        "pooling 4x5: the data must be batch, channels and 1 to 3 more axes"
    ]


def test_max_elements_counts_the_largest_input():
    cases = select(["fully_connected"], max_elements=2000).cases
    assert [case.shapes for case in cases] == [((4, 2), (2, 2))]


def test_a_shape_beyond_memory_is_refused():
    cases = select(["softmax"], shapes=["10000000x10000000"]).cases
    with pytest.raises(UsageError, match="GB of memory"):
        require_memory(cases, 1)


@pytest.mark.parametrize("case", select(["calls"]).cases, ids=lambda case: case.operator)
def test_inputs_depend_only_on_the_seed(case):
    first, again, other = (generate(describe_inputs(case), case.dtype, seed) for seed in (0, 0, 1))
    np.testing.assert_equal(first, again)
    assert not np.array_equal(first[0], other[0])
    assert first[0].dtype == case.dtype
