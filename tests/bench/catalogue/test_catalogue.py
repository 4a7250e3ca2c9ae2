"""Every operator is there, its inputs are sound, and its judge tells right from wrong."""

import json
import math
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from real_mxnet import NOT_OPERATORS

from opsmith import npx
from opsmith.bench import _catalogue
from opsmith.bench._catalogue import OPERATORS
from opsmith.bench._catalogue.calls import call_spec
from opsmith.bench._catalogue.problem import widen
from opsmith.bench._checking.inputs import make_inputs
from opsmith.bench._checking.oracle import evaluate
from opsmith.bench._checking.verdicts import Reference, Verdict
from opsmith.bench._selection import DTYPES, coverage_cases, select
from opsmith.bench._worker.templates import resolve_arguments

CLASSIC_NAMES = (Path(__file__).parent / "data/numpy-names.txt").read_text().split("\n", 1)[1]
NEWER_NAMES = """
    acos acosh asin asinh astype atan atan2 atanh bitwise_count bitwise_invert bitwise_left_shift
    bitwise_right_shift concat cumulative_prod cumulative_sum from_dlpack matrix_transpose matvec
    permute_dims pow trapezoid unique_all unique_counts unique_inverse unique_values unstack vecdot
    vecmat linalg.cross linalg.diagonal linalg.matmul linalg.matrix_norm linalg.matrix_transpose
    linalg.outer linalg.svdvals linalg.tensordot linalg.trace linalg.vecdot linalg.vector_norm
"""
SMALL_CASES = coverage_cases()
UNDEFINED = {"empty", "empty_like"}


def faults_of_numpy(cases):
    faults = {}
    for seed, case in enumerate(cases):
        inputs = make_inputs(case, seed)
        verdict = Reference(case, inputs).judge(evaluate(case, inputs))
        if verdict != Verdict():
            faults[case.key] = verdict
    return faults


def test_every_name_is_present():
    classic = set(CLASSIC_NAMES.split())
    ours = set(npx.__all__) - NOT_OPERATORS
    assert len(classic) == 390
    assert set(OPERATORS) >= classic | set(NEWER_NAMES.split()) | ours


def test_no_line_hides_another():
    assert sum(len(table.OPERATORS) for table in _catalogue._TABLES) == len(OPERATORS)


@pytest.mark.filterwarnings("error")
def test_numpy_is_right_in_every_small_case_and_dtype():
    cases = select(["all"], dtypes=DTYPES, max_elements=32 * 32).cases
    assert len({case.operator for case in cases}) == len(SMALL_CASES)
    assert faults_of_numpy(cases) == {}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("shapes", "axes"), [("1", [0]), ("3x1x4", [0, 1, -1]), ("5x7,7", []), ("5x1,1x6", [])]
)
def test_numpy_is_right_in_odd_shapes_and_along_each_axis(shapes, axes):
    cases = select(["common", "fft", "linalg", "nn", "layers"], shapes=[shapes], axes=axes).cases
    assert faults_of_numpy(cases) == {}


@pytest.mark.parametrize("shape", ["2x2", "100x100"])
def test_other_random_draws_are_right(shape):
    for case in select(["random"], shapes=[shape]).cases:
        inputs = make_inputs(case, 0)
        call = call_spec(case)
        args, kwargs = resolve_arguments(call, [array.copy() for array in inputs])
        name = case.operator.removeprefix("random.")
        name = "random_sample" if name in ("ranf", "sample") else name
        with warnings.catch_warnings(action="ignore"):
            result = getattr(np.random.RandomState(123), name)(*args, **kwargs)
        answer = args[0] if call["mutates"] else result
        assert Reference(case, inputs).judge([answer]) == Verdict(), case.key


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_more_accurate_answer_than_numpys_is_right(dtype):
    """Work in float64 and round, as a library with wider accumulators does."""
    bound_to_dtype = {"spacing", "nextafter", "nan_to_num", "frombuffer"}
    for case in select(["common", "fft", "linalg", "nn"], shapes=["24x24"], dtypes=[dtype]).cases:
        if case.dtype == dtype and case.operator not in bound_to_dtype:
            inputs = make_inputs(case, 0)
            wide = evaluate(replace(case, dtype="float64"), [widen(array) for array in inputs])
            pairs = zip(wide, evaluate(case, inputs), strict=True)
            with np.errstate(all="ignore"):
                answers = [array.astype(native.dtype) for array, native in pairs]
            assert Reference(case, inputs).judge(answers).fault is None, case.key


def spoil(array):
    """Change one value: a float by a hundredth of the largest, anything else by one."""
    spoiled = np.array(array, order="C")
    flat = spoiled.reshape(-1)
    if array.dtype.kind in "fc":
        finite = np.flatnonzero(np.isfinite(flat))
        flat[finite[-1]] += -0.01 * np.abs(flat[finite]).max() or 0.01
    else:
        flat[-1] = ~flat[-1] if array.dtype.kind == "b" else flat[-1] + 1
    return spoiled


def test_one_wrong_value_in_any_output_is_caught():
    missed = []
    for case in SMALL_CASES:
        if case.operator in UNDEFINED or case.category == "random":
            continue
        inputs = make_inputs(case, 0)
        reference, right = Reference(case, inputs), evaluate(case, inputs)
        for index in range(1 if case.operator == "linalg.lstsq" else len(right)):
            answers = [spoil(array) if at == index else array for at, array in enumerate(right)]
            if reference.judge(answers).fault is None:
                missed.append((case.operator, index))
    assert missed == []


def test_an_answer_of_another_form_is_a_fault_and_never_an_exception():
    for case in SMALL_CASES:
        inputs = make_inputs(case, 0)
        reference, right = Reference(case, inputs), evaluate(case, inputs)
        wrong = [[], [array[None] for array in right], [np.array("text")] * len(right)]
        if case.operator not in UNDEFINED:
            wrong.append([np.full(array.shape, np.nan) for array in right])
        for answers in wrong:
            assert reference.judge(answers).fault, case.key


def test_inputs_are_seeded_untouched_and_in_the_domain():
    take_nan = {"fmax", "fmin", "masked_log_softmax", *UNDEFINED}
    for case in SMALL_CASES:
        first, again = make_inputs(case, 0), make_inputs(case, 0)
        outputs = evaluate(case, first)
        np.testing.assert_equal(first, again, err_msg=case.key)
        if case.operator not in take_nan:
            assert all(np.isfinite(output).all() for output in outputs), case.key
    (case,) = coverage_cases(["exp"])
    assert not np.array_equal(make_inputs(case, 0), make_inputs(case, 1))


def test_inputs_make_the_operator_show_its_work():
    """A mask that is all true, or an input already in order, would pass a lazy library."""
    constant = {"zeros", "ones", "full", "zeros_like", "ones_like", "full_like", *UNDEFINED}
    for case in SMALL_CASES:
        inputs = make_inputs(case, 0)
        result = evaluate(case, inputs)[0]
        if result.size > 1 and case.operator not in constant:
            assert len(np.unique(result)) > 1, case.key
        if OPERATORS[case.operator].mutates:
            assert not np.array_equal(result, inputs[0]), case.key


def test_calls_survive_json():
    for case in SMALL_CASES:
        assert json.loads(json.dumps(call_spec(case), allow_nan=False)) == call_spec(case)


def test_the_size_of_a_case_bounds_its_arrays():
    """The memory guard and `--max-elements` rest on this."""
    for case in select(["all"], shapes=["40", "30x2"]).cases:
        operator, inputs = OPERATORS[case.operator], make_inputs(case, 0)
        size = max(operator.family.size(*case.shapes), operator.scratch(case))
        arrays = [*inputs, *evaluate(case, inputs)]
        assert max(math.prod(array.shape) for array in arrays) <= 8 * size, case.key


def test_judging_leaves_numpys_random_state_alone():
    before = np.random.get_state()[1].copy(), np.random.get_state()[2]  # noqa: NPY002
    assert faults_of_numpy(coverage_cases(["random.normal", "shuffle", "ranf"])) == {}
    np.testing.assert_equal(np.random.get_state()[1:3], before)  # noqa: NPY002
