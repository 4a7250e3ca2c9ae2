"""The `kernels` suite, on each library that compiles formulas."""

from contextlib import closing

import pytest

from opsmith.bench._catalogue.calls import call_spec
from opsmith.bench._checking.inputs import make_inputs
from opsmith.bench._checking.verdicts import Reference, Verdict
from opsmith.bench._running.backends import choose_backends, is_installed
from opsmith.bench._running.process import Worker
from opsmith.bench._selection import coverage_cases, make_case


@pytest.mark.parametrize("library", ["opsmith", "numpy", "numba", "numexpr"])
def test_every_formula_is_right_and_keeps_its_dtype(library, tmp_path, monkeypatch):
    if not is_installed(library):
        pytest.skip(f"{library} is not installed")
    monkeypatch.setenv("OPSMITH_CACHE_DIR", str(tmp_path))
    down_columns = make_case("sum_squares", [(9, 20)], dtype="float64", axis=0)
    with closing(Worker(choose_backends([library])[0], 1)) as worker:
        for case in [*coverage_cases(["kernels"]), down_columns]:
            inputs = make_inputs(case, 0)
            worker.ask("load", 120, inputs, call=call_spec(case), mode=case.mode)
            _, answers = worker.ask("evaluate", 120, is_timed=False)
            assert Reference(case, inputs).judge(answers) == Verdict(), case.key


def test_numba_joins_by_default_only_for_this_suite():
    def joins(*categories):
        return "numba" in [backend.name for backend in choose_backends((), "cpu", categories)]

    assert not joins("common", "nn")
    assert joins("common", "kernels") == is_installed("numba")
