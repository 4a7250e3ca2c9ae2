"""`opsmith bench ffi`."""

import csv
import sys

import numpy as np
import pytest

from opsmith import npx
from opsmith.bench._running.backends import is_installed
from opsmith.bench._studies import STUDIES, Choice
from opsmith.bench._worker.adapters.for_opsmith import OpsmithAdapter
from opsmith.bench._worker.adapters.for_opsmith.routes import reroute
from opsmith.bench._worker.call import Call

STUDY = STUDIES["ffi"]


def test_every_route_gives_every_answer(opsmith_command, tmp_path, monkeypatch):
    monkeypatch.setenv("OPSMITH_CACHE_DIR", str(tmp_path / "cache"))
    # The first call through tvm-ffi compiles the bridge.
    outcome = opsmith_command("bench ffi --runs 1 --timeout 200 --out", tmp_path / "run")
    assert outcome.code == 0, outcome.err
    with (tmp_path / "run/results.csv").open(newline="") as file:
        passed = [row["backend"] for row in csv.DictReader(file) if row["status"] == "ok"]
    routes = ["opsmith", "packed", "ctypes", "ctypes-bare", *["tvm-ffi"] * is_installed("tvm_ffi")]
    assert [passed.count(route) for route in routes] == [8] * len(routes)
    assert "fastest peer" not in outcome.out  # NumPy is the only one.


def test_each_column_takes_its_own_route():
    workload = STUDY.workload(STUDY.select(Choice()).cases[1], 0)
    adapter = OpsmithAdapter(1, "cpu")
    called = [
        adapter.prepare(call, workload.inputs, "forward")[0].function.__name__
        for call in (
            workload.call,
            *map(workload.variants.get, ["packed", "ctypes", "ctypes-bare"]),
        )
    ]
    assert called == ["softmax", "npx.softmax", "call", "opsmith_call"]


def test_without_tvm_ffi_its_column_is_unsupported(monkeypatch):
    monkeypatch.setitem(sys.modules, "tvm_ffi", None)
    with pytest.raises(NotImplementedError, match="apache-tvm-ffi"):
        reroute(Call(npx.relu, np.ones(2)), "tvm-ffi")


def test_both_mxnets_join_when_given(monkeypatch):
    monkeypatch.setenv("OPSMITH_BACKENDS", f"mxnet={sys.executable},mxnet={sys.executable}")
    assert [backend.name for backend in STUDY.choose_backends([], "cpu")][-2:] == [
        "mxnet",
        "mxnet#2",
    ]


@pytest.mark.parametrize("option", ["--shape 2x2", "--axis 0", "--mode backward"])
def test_options_that_do_not_apply(opsmith_command, option):
    outcome = opsmith_command(f"bench ffi {option}")
    assert outcome.code == 2
    assert "ffi" in outcome.err
