"""The `layers` suite, and opsmith in backward mode."""

import csv

import numpy as np
import pytest
from helpers import start_python

from opsmith.bench._catalogue import OPERATORS
from opsmith.bench._checking.inputs import make_inputs
from opsmith.bench._checking.verdicts import Reference
from opsmith.bench._selection import coverage_cases, make_case, select


def bench(folder, *arguments):
    """Return the status of each row, by operator and backend."""
    command = ["bench", *arguments, "--shape", "12x12", "--runs", "1", "--warmup", "0"]
    process = start_python("from opsmith.cli import main; main()", *command, "--out", folder)
    assert process.returncode == 0, process.stdout + process.stderr
    statuses = {}
    with (folder / "results.csv").open() as file:
        for row in csv.DictReader(file):
            statuses.setdefault((row["operator"], row["backend"]), set()).add(row["status"])
    return statuses


def test_the_suite_has_a_case_for_each_of_its_operators():
    selection = select(["layers"])
    assert {case.suite for case in selection.cases} == {"layers"}
    assert {case.operator for case in selection.cases} == {
        case.operator for case in coverage_cases(["layers"])
    }
    assert selection.skipped == []


@pytest.mark.usefixtures("torch")
@pytest.mark.parametrize("mode", ["forward", "backward"])
def test_opsmith_and_pytorch_are_right(tmp_path, mode):
    statuses = bench(tmp_path, "nn", "layers", "--mode", mode, "--backend", "opsmith", "torch")
    # test_adapters.py checks those that are found by name, which a peer may lack.
    spelled = {key: found for key, found in statuses.items() if not OPERATORS[key[0]].reference}
    ours = {key: found for key, found in spelled.items() if key[1] in ("opsmith", "torch")}
    entries = {case.operator: OPERATORS[case.operator] for case in coverage_cases(["nn", "layers"])}
    due = [each for each in entries.values() if each.grad or mode == "forward"]
    assert len(ours) == 2 * sum(not each.reference for each in due)
    # PyTorch leaves boxes to torchvision.
    lacking = {(each.name, "torch"): {"missing"} for each in due if each.group == "boxes"}
    assert {key: found for key, found in ours.items() if found != {"ok"}} == lacking


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda x, kept: x * kept * 2, None),
        (lambda x, kept: x * kept, "values are off"),
        (lambda x, kept: x * 2, "0 of 4,096 values were dropped"),
        (lambda x, kept: x * 0, "4,096 of 4,096 values were dropped"),
    ],
)
def test_dropout_is_judged_by_its_scale_and_its_share(spoil, fault):
    case = make_case("dropout", [(64, 64)])
    (x,) = inputs = make_inputs(case, 0)
    kept = np.random.default_rng(1).random(x.shape) < 0.5
    found = Reference(case, inputs).judge([spoil(x, kept)]).fault
    assert found is None if fault is None else fault in found
