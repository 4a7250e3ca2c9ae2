"""An `act_type` as the name of what to run."""

import pytest

from opsmith.bench._catalogue import OPERATORS
from opsmith.bench._errors import UsageError
from opsmith.bench._running.backends import is_installed
from opsmith.bench._running.engine import catalogue_workload
from opsmith.bench._selection import coverage_cases, make_case, select
from opsmith.bench._worker.adapters import load
from opsmith.bench._worker.loaded_case import LoadedCase

LAYERS = {
    kind: name
    for name in ("activation", "leaky_relu")
    for kind in OPERATORS[name].options["act_type"].choices
}


def layers_of(cases):
    return {(case.operator, case.options.get("act_type")) for case in cases}


ALSO_OPERATORS = ("relu", "sigmoid", "softsign")


@pytest.mark.parametrize("kind", [kind for kind in LAYERS if kind not in ALSO_OPERATORS])
def test_it_names_its_layer(kind):
    for name in [f"npx.{kind}", *[kind] * (kind != "tanh")]:
        cases = [*select([name]).cases, *select([name], shapes=["4x6"]).cases]
        cases += [*coverage_cases([name]), make_case(name)]
        assert layers_of(cases) == {(LAYERS[kind], kind)}


@pytest.mark.parametrize("name", [*ALSO_OPERATORS, "tanh", "kernels.gelu"])
def test_operators_keep_their_names(name):
    assert layers_of(select([name]).cases) == {(name, None)}


def test_in_a_suite_file(tmp_path):
    (tmp_path / "mine.toml").write_text('operators = ["gelu", "kernels.gelu"]\nshape = "4x6"')
    cases = select([str(tmp_path / "mine.toml")]).cases
    assert layers_of(cases) == {("leaky_relu", "gelu"), ("kernels.gelu", None)}


def test_a_slip_is_answered_with_the_name():
    with pytest.raises(UsageError, match="Did you mean softrelu"):
        select(["softrel"])


@pytest.mark.parametrize("library", ["opsmith", "numpy", "torch", "jax"])
def test_every_library_computes_the_same_curves(library, opsmith_command):
    if not is_installed(library):
        pytest.skip(f"{library} is not installed")
    names = " ".join(f"npx.{kind}" for kind in LAYERS)
    outcome = opsmith_command(f"bench {names} --shape 2x3x50 --runs 1 --backend {library}")
    assert outcome.code == 0
    assert not {"wrong", "error", "missing", "unsupported"} & set(outcome.out.split())


@pytest.mark.parametrize("kind", LAYERS)
def test_its_gradient_meets_finite_differences(kind):
    workload = catalogue_workload(make_case(LAYERS[kind], act_type=kind, mode="backward"), 0)
    loaded = LoadedCase(load("opsmith", 1, "cpu"), workload.inputs, workload.call, "backward")
    assert workload.make_judge()(loaded.evaluate().arrays).fault is None
