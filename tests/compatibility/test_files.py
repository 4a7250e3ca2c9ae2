"""Files and pickles that a release wrote mean the same today."""

import json
import pickle
import shutil

import numpy as np
import pytest
from helpers import assert_same

from opsmith import bench, binary, kernels
from opsmith.cli import main


def unpickle(path):
    return pickle.loads(path.read_bytes())


def run(*words):
    with pytest.raises(SystemExit) as stop:
        main([*map(str, words)])
    return stop.value.code


def assert_recorded_rows(results, release):
    """Later versions may add columns."""
    recorded = json.loads((release / "rows.json").read_text())
    for got, want in zip(results.rows(), recorded, strict=True):
        assert {column: got[column] for column in want} == pytest.approx(want)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_packed_bits(release, axis):
    with np.load(release / "bits.npz") as saved:
        signs, stored = saved["signs"], saved[f"axis{axis}"]
    bits = binary.PackedBits.from_bytes(stored, signs.shape[axis], axis=axis)
    np.testing.assert_array_equal(binary.unpack(bits), signs)
    assert_same(binary.pack(signs, axis=axis).to_bytes(), stored)
    assert unpickle(release / "bits.pickle")[axis] == bits


def test_pickled_kernels(release):
    recorded = unpickle(release / "kernels.pickle")
    assert {type(call[0]) for call in recorded} == {
        kernels.ElementwiseKernel,
        kernels.ReductionKernel,
    }
    for kernel, args, options, want in recorded:
        assert_same(kernel(*args, **options), want)


def test_saved_results(release, capsys):
    assert_recorded_rows(bench.load(release / "results.json"), release)
    assert run("compare", release, release) == 0, capsys.readouterr()


def test_pickled_results(release, tmp_path):
    results = unpickle(release / "results.pickle")
    assert isinstance(results, bench.Results)
    assert_recorded_rows(results, release)
    assert repr(results) == repr(bench.load(release))
    results.save(tmp_path)
    assert_recorded_rows(bench.load(tmp_path), release)


@pytest.mark.parametrize(
    ("name", "operator"), [("results.json", "convolution"), ("coverage.json", "linalg.svd")]
)
def test_a_report_of_a_saved_file(release, tmp_path, name, operator):
    pytest.importorskip("plotly")
    shutil.copy(release / name, tmp_path)
    assert run("report", tmp_path) == 0
    assert operator in (tmp_path / "index.html").read_text(encoding="utf-8")


def fields(value, path=""):
    """Return the path of every key in a JSON document."""
    if isinstance(value, list):
        return set().union(*(fields(each, f"{path}[]") for each in value))
    if isinstance(value, dict) and not path.endswith(".build"):  # That differs between machines.
        return {path}.union(*(fields(each, f"{path}.{key}") for key, each in value.items()))
    return {path}


def rewrite(release, folder, name, *words):
    """Return a recorded file, and what its command writes today, which must have all its fields."""
    assert run(*words, "--backend", "opsmith", "numpy", "--out", folder) == 0
    old, new = (json.loads((each / name).read_text()) for each in (release, folder))
    assert fields(old) - fields(new) == set()
    return old, new


def test_a_suite_file_selects_the_same_cases(release, tmp_path):
    old, new = rewrite(
        release, tmp_path, "results.json", "bench", release / "suite.toml", "--runs=5"
    )
    assert [case["key"] for case in new["cases"]] == [case["key"] for case in old["cases"]]


def test_coverage_keeps_its_fields(release, tmp_path):
    rewrite(release, tmp_path, "coverage.json", "coverage", "add", "linalg.svd", "softmax")
