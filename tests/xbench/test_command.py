"""`python -m opsmith.xbench.tools`."""

import subprocess
import sys

import pytest

from opsmith.bench import load
from opsmith.xbench import _command

pytest.importorskip("plotly")

QUICK = ["--warmup", "1", "--backend", "np", "--max-elements", "5000"]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run(words):
        with pytest.raises(SystemExit) as stop:
            _command.main([*QUICK, *words.split()])
        return stop.value.code, capsys.readouterr().err

    return run


def test_the_module_builds_the_report(tmp_path):
    words = [*QUICK, "--runs", "2", "--device", "cpu", "--info", "my note", "--max-elements", "800"]
    command = [sys.executable, "-W", "error::RuntimeWarning", "-m", "opsmith.xbench.tools", *words]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=300)
    assert "my note" in (tmp_path / "xbench-report" / "index.html").read_text(encoding="utf-8")
    rows = load(tmp_path / "xbench-report" / "cpu").rows()
    assert len({row["operator"] for row in rows}) == 48
    assert {(row["mode"], row["status"], row["samples"]) for row in rows} == {("forward", "ok", 2)}


def test_other_backends_get_both_modes_and_faults_are_counted(run, tmp_path, faulty_backend):
    code, message = run(f"--toolkit exp --runs 1 --backend {faulty_backend} --backend chx")
    assert code == 0
    assert "Warning: backend chainerx is not installed" in message
    assert "2 measurements were wrong or failed" in message
    assert {row["mode"] for row in load(tmp_path / "xbench-report" / "cpu").rows()} == {
        "forward",
        "backward",
    }


def test_a_saved_run_is_replaced_only_with_full_update(run, tmp_path):
    folder = tmp_path / "xbench-report" / "cpu"
    assert run("--toolkit ones --runs 2")[0] == 0
    first = load(folder).rows()
    code, message = run("--toolkit ones --runs 2")
    assert (code, load(folder).rows()) == (0, first)
    assert "--full_update" in message
    assert run("--toolkit ones --runs 3")[0] == 2
    assert load(folder).rows() == first

    assert run("--toolkit ones --runs 3 --full_update")[0] == 0
    assert load(folder).settings.runs == 3
    assert load(folder / "previous.json").rows() == first


def test_another_device_s_run_stays_apart_in_the_report(run, tmp_path):
    run("--toolkit ones --runs 1 --info the-first-run")
    (tmp_path / "xbench-report" / "cpu").rename(tmp_path / "xbench-report" / "cuda")
    run("--toolkit zeros --runs 1 --info the-second-run")
    page = (tmp_path / "xbench-report" / "index.html").read_text(encoding="utf-8")
    assert 0 < page.find("the-second-run") < page.find("the-first-run")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--toolkit ad", "Did you mean add"),
        ("--backend troch", "Did you mean torch"),
        ("--dtype flaot32", "Did you mean float32"),
        ("--device tpu", "unknown device"),
        ("--max-elements 1", "no config"),
        ("--runs 0", "--runs"),
    ],
)
def test_bad_usage_writes_nothing(run, tmp_path, words, message):
    code, error = run(words)
    assert code == 2
    assert message in error
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_shows_before_anything_is_measured(run, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly", None)
    code, error = run("")
    assert code == 2
    assert "opsmith[report]" in error
    assert not list(tmp_path.iterdir())
