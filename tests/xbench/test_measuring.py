"""The calls that measure, as NumpyXBench's scripts make them."""

import sys
import types

import numpy as np
import pytest

from opsmith.xbench import BenchmarkWarning, operators, toolkits, tools, utils

pytestmark = pytest.mark.filterwarnings("error::opsmith.xbench.BenchmarkWarning")

QUICK = {"warmup": 1, "runs": 3}
SMALL = {"shape": (4, 8), "dtype": "float32"}
ROWS = [{"numpy": (4e-3, 0.0), "jax.numpy": (1e-3, 0.0), "chainerx": (None, None), "config": SMALL}]


def is_time(stat):
    return stat[0] > 0 and stat[1] >= 0


@pytest.mark.parametrize("toolkit", toolkits.ALL_TOOLKITS, ids=toolkits.Toolkit.get_name)
def test_every_toolkit_times_numpy_in_every_dtype(toolkit):
    op = toolkit.get_operator_cls()("np")
    for dtype in toolkit.get_forward_dtypes():
        config = toolkit.get_determined_config_func([dtype])()[0]
        stat, returned = toolkit.get_benchmark_func()(op, config, "forward", 0, 1)
        assert is_time(stat)
        assert returned is config


def test_a_stat_is_the_seconds_of_one_call(faulty_backend):
    stat, _ = utils.run_unary_op_benchmark(operators.Negative(faulty_backend), SMALL, **QUICK)
    assert stat[0] >= 0.005


def test_rows_have_canonical_keys_and_a_named_absent_backend_warns(only_numpy):
    arguments = toolkits.broadcast_add_toolkit.get_tools("AllTypes")
    with pytest.warns(BenchmarkWarning, match="is not installed") as caught:
        rows = utils.run_op_frameworks_benchmark(
            *arguments, ["mx", "np", "chx"], "forward", 2, 1, 3
        )
    assert "OPSMITH_BACKENDS=mxnet=" in str(caught[0].message)
    assert caught[0].filename == __file__
    assert len(rows) == 2
    for row in rows:
        assert list(row) == ["mxnet.numpy", "numpy", "chainerx", "config"]
        assert row["mxnet.numpy"] == row["chainerx"] == (None, None)
        assert is_time(row["numpy"])


def test_calls_that_name_no_backend_use_the_available_ones(only_numpy, faulty_backend, monkeypatch):
    monkeypatch.setenv("OPSMITH_BACKENDS", f"{faulty_backend}={sys.executable}")
    (row,) = tools.test_operators([toolkits.sum_toolkit], ["float32"], times=1, **QUICK)["sum"]
    assert list(row) == ["numpy", faulty_backend, "config"]
    assert is_time(row["numpy"])
    assert is_time(row[faulty_backend])
    with pytest.warns(BenchmarkWarning, match="not installed"):
        assert row["mxnet.numpy"] == (None, None)


def test_times_counts_random_draws_only():
    def rows(config_func):
        runner = utils.run_binary_op_benchmark
        return utils.run_op_frameworks_benchmark(
            operators.Add, config_func, runner, ["np"], times=3, **QUICK
        )

    assert (len(rows(lambda: SMALL)), len(rows(lambda: [SMALL]))) == (3, 1)


def test_failures_warn_and_absence_does_not(faulty_backend):
    def run(operator_cls):
        return utils.run_unary_op_benchmark(operator_cls(faulty_backend), SMALL, **QUICK)[0]

    for operator_cls, status in [(operators.Exp, "wrong"), (operators.Sin, "crashed")]:
        with pytest.warns(BenchmarkWarning, match=status):
            assert run(operator_cls) == (None, None)
    assert run(operators.Cos) == (None, None)
    assert is_time(run(operators.Tan))


def test_numpy_and_creation_have_no_backward():
    stat, _ = utils.run_unary_op_benchmark(operators.Exp("np"), SMALL, "backward", **QUICK)
    assert stat == (None, None)
    with pytest.warns(BenchmarkWarning, match="taken to mean 'backward'"):
        stat, _ = utils.run_creation_op_benchmark(operators.Ones("np"), SMALL, "both", **QUICK)
    assert stat == (None, None)


def test_backward_on_a_library_that_has_it():
    pytest.importorskip("torch")
    stat, _ = utils.run_binary_op_benchmark(operators.Divide("torch"), SMALL, "backward", **QUICK)
    assert is_time(stat)


def test_a_script_s_own_runner_is_called_for_each_backend():
    def runner(op, config, mode, warmup, runs):
        return (warmup, runs), config

    rows = utils.run_op_frameworks_benchmark(operators.Add, lambda: [SMALL], runner, ["np"])
    assert rows == [{"numpy": (10, 25), "config": SMALL}]


@pytest.mark.parametrize(
    ("config", "keywords", "message"),
    [
        ({"dtype": "float32"}, {}, "needs 'shape'"),
        ({"shape": (2.5,)}, {}, "tuple of integers"),
        ({"shape": (-2,)}, {}, "-2"),
        ({"shape": (10**7, 10**7)}, {}, "memory"),
        ({"shape": (2,), "dtype": "flaot32"}, {}, "Did you mean float32"),
        ({"shape": (2,), "axis": 3}, {}, "axis"),
        (SMALL, {"runs": 0}, "runs must be"),
        (SMALL, {"device": "tpu"}, "tpu"),
    ],
)
def test_bad_requests_raise(config, keywords, message):
    with pytest.raises(ValueError, match=message):
        utils.run_unary_op_benchmark(operators.Sum("np"), config, **keywords)


def test_numpy_integers_are_taken():
    config = {"shape": np.array([3, 4]), "dtype": np.float32, "axis": np.int64(1)}
    assert is_time(utils.run_unary_op_benchmark(operators.Sum("np"), config, **QUICK)[0])


def test_coverage_passes_only_right_answers(faulty_backend):
    coverage = tools.test_numpy_coverage(faulty_backend)
    assert {(name, "common_ops") for name in ("exp", "sin", "cos")} <= set(coverage["failed"])
    assert {("add", "common_ops"), ("svd", "la_ops")} <= set(coverage["passed"])
    assert len(coverage["passed"]) >= 380


def test_coverage_of_a_backend_that_is_not_installed():
    with pytest.warns(BenchmarkWarning, match="not installed"):
        coverage = tools.test_numpy_coverage("chainerx")
    assert not coverage["passed"]
    assert ("add", "common_ops") in coverage["failed"]


def test_a_plot_holds_the_speed_ups_and_keeps_text_as_text(tmp_path, monkeypatch):
    pytest.importorskip("plotly")
    monkeypatch.chdir(tmp_path)
    assert tools.draw_one_plot("add", ROWS, info="<b>mine</b>") is None
    fragment = (tmp_path / "demo.html").read_text(encoding="utf-8")
    chart = fragment.rpartition("Plotly.newPlot")[2]
    assert '"y":[4.0]' in chart
    assert "&lt;b&gt;mine" in chart
    assert "chainerx" not in chart
    assert "<script src" not in fragment
    with pytest.raises(ValueError, match="list of rows"):
        tools.draw_one_plot("add", {"add": ROWS})


def test_any_other_mode_draws_in_the_notebook(tmp_path, monkeypatch):
    pytest.importorskip("plotly")
    monkeypatch.chdir(tmp_path)
    shown = []
    display = types.SimpleNamespace(display=lambda bundle, raw: shown.append(bundle))
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=object))
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    tools.draw_one_plot("add", ROWS, mode="note")
    assert "Plotly.newPlot" in shown[0]["text/html"]
    assert not list(tmp_path.iterdir())


def test_a_plot_without_the_extra_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly", None)
    with pytest.raises(ImportError, match=r"opsmith\[report\]"):
        tools.draw_one_plot("add", ROWS)
