"""The `shapes` suite, and the options that only its cases use."""

import csv

import pytest
from helpers import start_python

from opsmith.bench._errors import UsageError
from opsmith.bench._selection import make_case, select
from opsmith.bench._selection.shapes_suite import CASES

SUITE = """
[[case]]
operators = ["convolution"]
shapes = ["2x9x8x3,4x3x2x3"]
options = { layout = "NHWC", num_group = 1, dilate = 2, pad = 1 }

[[case]]
operators = ["convolution"]
shapes = ["2x4x19,6x2x3"]
options = { dilate = 4, stride = 2 }

[[case]]
operators = ["deconvolution"]
shapes = ["2x5x3,3x4x2"]
options = { layout = "NWC", stride = 2 }

[[case]]
operators = ["pooling"]
shapes = ["2x4x5x6x3"]
options = { layout = "NDHWC" }

[[case]]
operators = ["pooling"]
shapes = ["2x3x4x5"]
options = { global_pool = true }

[[case]]
operators = ["batch_norm"]
shapes = ["4x3x5"]
axes = [1, -1]
options = { training = true }
"""


def test_every_case_can_run():
    selection = select(["shapes"])
    assert set(map(repr, selection.cases)) == set(map(repr, CASES))
    assert selection.skipped == []


def test_a_layout_must_suit_the_data():
    with pytest.raises(UsageError, match="the layout must name 4 axes"):
        make_case("pooling", [(2, 4, 4, 3)], layout="NWC")


@pytest.mark.usefixtures("torch")
@pytest.mark.parametrize("mode", ["forward", "backward"])
def test_opsmith_and_pytorch_are_right_with_each_option(tmp_path, mode):
    (tmp_path / "suite.toml").write_text(SUITE)
    command = ["bench", tmp_path / "suite.toml", "--mode", mode, "--backend", "opsmith", "torch"]
    command += ["--runs", "1", "--warmup", "0", "--out", tmp_path / "out"]
    process = start_python("from opsmith.cli import main; main()", *command)
    assert process.returncode == 0, process.stdout + process.stderr
    with (tmp_path / "out" / "results.csv").open() as file:
        statuses = [row["status"] for row in csv.DictReader(file) if row["backend"] != "numpy"]
    assert statuses == ["ok"] * 18
