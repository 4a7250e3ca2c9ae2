"""Results recorded from MXNet itself; data/README.md describes them."""

import json
from pathlib import Path

import numpy as np
import pytest
import reference
from helpers import assert_close, assert_same

from opsmith import npx

DATA = Path(__file__).parent / "data"
OPERATORS = [
    "activation",
    "batch_norm",
    "convolution",
    "deconvolution",
    "fully_connected",
    "log_softmax",
    "pick",
    "pooling",
    "softmax",
    "topk",
]
CASES = [c for c in json.loads((DATA / "mxnet-cases.json").read_text()) if c["op"] in OPERATORS]

every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])


@pytest.fixture(scope="module")
def arrays():
    with np.load(DATA / "mxnet-cases.npz") as archive:
        return dict(archive)


def run(module, case, arrays):
    """Return the results of the case, and its arguments as the call left them."""

    def decode(value):
        if isinstance(value, dict):
            return arrays[value["array"]]
        return tuple(value) if isinstance(value, list) else value

    args = [arrays[key].copy() for key in case["args"]]
    options = {name: decode(value) for name, value in case["kwargs"].items()}
    result = getattr(module, case["op"])(*args, **options)
    return (result if isinstance(result, tuple) else (result,)), args


def assert_agrees(got, want, case, arrays):
    if any(arrays[key].dtype == np.float32 for key in case["args"] + case["outputs"]):
        precision = 5e-5
    else:
        # MXNet rounds eps and momentum to float32, even for float64 data.
        precision = 5e-7 if case["op"] == "batch_norm" else 1e-11
    assert_close(got, want, atol=precision * np.abs(want[np.isfinite(want)]).max(initial=1))


@every_case
@pytest.mark.usefixtures("every_isa")
def test_operator(case, arrays):
    results, args = run(npx, case, arrays)
    for got, key in zip(results, case["outputs"], strict=True):
        assert got.dtype == arrays[key].dtype
        assert_agrees(got, arrays[key], case, arrays)
    for position, key in enumerate(case["args"]):
        if updated := case["updated"].get(str(position)):
            assert_agrees(args[position], arrays[updated], case, arrays)
        else:
            assert_same(args[position], arrays[key])


@every_case
def test_the_reference_that_other_tests_trust(case, arrays):
    results, _ = run(reference, case, arrays)
    for got, key in zip(results, case["outputs"], strict=True):
        assert_agrees(got, arrays[key], case, arrays)
