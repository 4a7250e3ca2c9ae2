"""The benchmark's calls refuse bad arguments cleanly. None of them gets as far as a worker."""

import pytest
from bad_input.attempts import find_fault
from bad_input.benchmark_subjects import SUBJECTS
from bad_input.checks import combined_changes
from bad_input.subjects import Accepted
from hypothesis import given, settings
from hypothesis import strategies as st

from opsmith import bench
from opsmith.bench._running.process import Worker
from opsmith.xbench import _plot, configs, tools, utils


@pytest.fixture(autouse=True)
def _stop_before_the_work(monkeypatch, tmp_path):
    def stop(*args, **kwargs):
        raise Accepted

    monkeypatch.setattr(Worker, "__init__", stop)
    monkeypatch.setattr(_plot, "_figure", stop)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("module", [bench, configs, tools, utils])
def test_every_public_function_has_a_sample(module):
    prefix = module.__name__.removeprefix("opsmith.")
    # Results are returned by the others, and not made by hand.
    wanted = {f"{prefix}.{name}" for name in module.__all__} - {"bench.Results"}
    assert wanted - {subject.name for subject in SUBJECTS} == set()


@pytest.mark.parametrize(
    "subject", [each for each in SUBJECTS if each.arguments], ids=lambda subject: subject.name
)
@settings(max_examples=15)
@given(data=st.data())
def test_spoiled_arguments(subject, data):
    assert find_fault(subject, data.draw(combined_changes(subject))) is None


@pytest.mark.parametrize(
    ("name", "spoiled"),
    [
        ("bench.run", {"atol": 10**400}),
        ("bench.run", {"timeout": 10**400}),
        ("xbench.configs.get_size_configs", {"dtypes": "f4,,"}),
        ("xbench.tools.test_operators", {"times": 2**31}),
    ],
    ids=lambda value: value if isinstance(value, str) else next(iter(value)),
)
def test_values_that_python_itself_cannot_handle(name, spoiled):
    (subject,) = (each for each in SUBJECTS if each.name == name)
    with pytest.raises(ValueError, match=next(iter(spoiled)).removesuffix("s")):
        subject.function(**subject.arguments | spoiled)
