"""Real worker processes, on real libraries and on modules that misbehave."""

from contextlib import ExitStack, closing
from dataclasses import replace

import pytest

from opsmith.bench._backends import PEERS, choose_backends, is_installed
from opsmith.bench._cases import Case
from opsmith.bench._engine import measure, split_into_rounds
from opsmith.bench._process import Worker
from opsmith.bench._results import Settings
from opsmith.bench._selection import DTYPES, select
from opsmith.bench._worker.adapters import REQUIREMENTS

BRIEF = Settings(warmup=0, runs=1, sample_s=1e-6)
RELU = Case("custom", "activation", ((4, 4),), {"act_type": "relu"})
TANH = Case("custom", "activation", ((4, 4),), {"act_type": "tanh"})


def start(request, threads=1):
    (backend,) = choose_backends([request])
    return closing(Worker(backend, threads))


@pytest.fixture(scope="module")
def catalogue():
    """Every built-in case, and some of other ranks, on every installed library."""
    other_ranks = ["2x4x9", "2x4x5x6x7", "2x4x9,4x2x3", "1x4x5x6x7,4x2x2x3x2"]
    cases = [
        *select(["nn"]).cases,
        *select(["calls"], dtypes=DTYPES).cases,
        *select(shapes=other_ranks, axes=[1]).cases,
    ]
    with ExitStack() as stack:
        workers = [stack.enter_context(start(name)) for name in filter(is_installed, REQUIREMENTS)]
        return [measure(case, workers, BRIEF) for case in cases if not case.is_yardstick]


@pytest.mark.parametrize("library", REQUIREMENTS)
def test_every_library_agrees_with_the_reference(catalogue, library):
    if not is_installed(library):
        pytest.skip(f"{library} is not installed")
    for result in catalogue:
        outcome = result.measurements[library]
        may_lack = library in PEERS and result.case.dtype != "float32"
        allowed = ("ok", "unsupported") if may_lack else ("ok",)
        assert outcome.status in allowed, f"{result.case.key}: {outcome.detail}"


@pytest.mark.parametrize(
    ("statement", "status", "detail"),
    [
        ("return data", "wrong", "values are off"),
        ("return np.tanh(data, dtype=float)", "wrong", "dtype float64"),
        ("return np.tanh(data, out=data)", "wrong", "after repeated calls"),
        ("return None", "error", "NoneType, not an array"),
        ("raise KeyError('lost')", "error", "KeyError: 'lost'"),
        ("raise NotImplementedError('no tanh')", "unsupported", "no tanh"),
        ("os.kill(os.getpid(), 9)", "crashed", "signal 9"),
        ("os.write(2, b'last words'); os._exit(3)", "crashed", "exit code 3: last words"),
        ("time.sleep(600)", "timeout", "no answer within"),
    ],
)
def test_a_failure_costs_one_measurement(write_module, statement, status, detail):
    write_module(
        "faulty",
        f"""
        import os, time
        import numpy as np

        def activation(data, act_type):
            print("noise on standard output", flush=True)
            if act_type == "relu":
                return np.maximum(data, 0)
            {statement}
        """,
    )
    settings = replace(BRIEF, timeout_s=0.3) if status == "timeout" else BRIEF
    with start("faulty") as worker:
        failed = measure(TANH, [worker], settings).measurements["faulty"]
        following = measure(RELU, [worker], BRIEF).measurements["faulty"]
    assert (failed.status, failed.median_s, failed.rounds) == (status, None, [])
    assert detail in failed.detail
    assert following.status == "ok"


def test_an_absent_operator_is_missing():
    with start("json") as worker:
        assert measure(RELU, [worker], BRIEF).measurements["json"].status == "missing"


def test_threads_are_set_before_the_import(write_module, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    write_module("probe", "import os; __version__ = os.environ['OMP_NUM_THREADS']")
    with start("probe", threads=3) as worker:
        worker.start()
        assert worker.description["version"] == "3"


def test_rounds_give_every_backend_a_turn_in_varying_order(monkeypatch):
    turns = []
    ask = Worker.ask

    def record(worker, request, *args, **fields):
        if request == "sample":
            turns.append(worker.backend.name)
        return ask(worker, request, *args, **fields)

    monkeypatch.setattr(Worker, "ask", record)
    first, second = (Worker(backend, 1) for backend in choose_backends(["numpy", "numpy"]))
    with closing(first), closing(second):
        measure(RELU, [first, second], replace(BRIEF, runs=20, rounds=20))
    orders = set(zip(turns[::2], turns[1::2], strict=True))
    assert orders == {("numpy", "numpy#2"), ("numpy#2", "numpy")}


@pytest.mark.parametrize(("runs", "counts"), [(1, [1]), (3, [1, 1, 1]), (12, [3, 3, 2, 2, 2])])
def test_rounds_add_up_to_the_runs(runs, counts):
    assert split_into_rounds(runs, 5) == counts
