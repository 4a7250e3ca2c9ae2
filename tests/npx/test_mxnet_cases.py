"""Results recorded from MXNet itself; data/README.md describes them."""

import functools
import json
from pathlib import Path

import numpy as np
import pytest
import reference
from helpers import assert_close, assert_same

from opsmith import npx, vjp

DATA = Path(__file__).parent / "data"
FILES = ("mxnet-cases", "mxnet-more-cases")
CASES = [
    case | {"file": name}
    for name in FILES
    for case in json.loads((DATA / f"{name}.json").read_text())
]
# MXNet rounds their constants to float32, even for float64 data.
COARSE = {"batch_norm", "group_norm", "layer_norm", "leaky_relu"}


def cases(keep=lambda case: True):
    return pytest.mark.parametrize("case", list(filter(keep, CASES)), ids=lambda case: case["id"])


@functools.cache
def arrays_in(name):
    with np.load(DATA / f"{name}.npz") as archive:
        return dict(archive)


@pytest.fixture
def arrays(case):
    return arrays_in(case["file"])


def arguments(case, arrays):
    def decode(value):
        if isinstance(value, dict):
            return arrays[value["array"]]
        return tuple(value) if isinstance(value, list) else value

    args = [arrays[key].copy() for key in case["args"]]
    return args, {name: decode(value) for name, value in case["kwargs"].items()}


def assert_agrees(got, key, case, arrays):
    if any(arrays[key].dtype == np.float32 for key in case["args"] + case["outputs"]):
        precision = 5e-5
    else:
        precision = 5e-7 if case["op"] in COARSE else 1e-11
    want = arrays[key]
    assert_close(got, want, atol=precision * np.abs(want[np.isfinite(want)]).max(initial=1))


def with_outputs(result, case):
    return zip(result if isinstance(result, tuple) else (result,), case["outputs"], strict=True)


def assert_call_agrees(result, args, case, arrays):
    for got, key in with_outputs(result, case):
        assert got.dtype == arrays[key].dtype
        assert_agrees(got, key, case, arrays)
    for position, key in enumerate(case["args"]):
        if updated := case["updated"].get(str(position)):
            assert_agrees(args[position], updated, case, arrays)
        else:
            assert_same(args[position], arrays[key])


def test_no_case_is_lost():
    assert (len(CASES), sum("grads" in case for case in CASES)) == (332, 296)


@cases()
@pytest.mark.usefixtures("every_isa")
def test_operator(case, arrays):
    args, options = arguments(case, arrays)
    assert_call_agrees(getattr(npx, case["op"])(*args, **options), args, case, arrays)


@cases(lambda case: "grads" in case)
@pytest.mark.usefixtures("every_isa")
def test_gradients(case, arrays):
    args, options = arguments(case, arrays)
    result, pullback = vjp(getattr(npx, case["op"]), *args, **options)
    grad = arrays[case["grad_output"]].copy()
    gradients = pullback(grad)
    assert len(gradients) == len(args)
    for position, key in case["grads"].items():
        assert gradients[int(position)].dtype == arrays[key].dtype
        assert_agrees(gradients[int(position)], key, case, arrays)
    assert_call_agrees(result, args, case, arrays)
    assert_same(grad, arrays[case["grad_output"]])


@cases(lambda case: hasattr(reference, case["op"]))
def test_the_reference_that_other_tests_trust(case, arrays):
    args, options = arguments(case, arrays)
    for got, key in with_outputs(getattr(reference, case["op"])(*args, **options), case):
        assert_agrees(got, key, case, arrays)
