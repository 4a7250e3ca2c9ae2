import csv
import json
import signal
import subprocess
import sys

import pytest

import opsmith
from opsmith.bench import _backends

TINY = "bench softmax --shape 2x3 --runs 2"


def load(folder):
    return json.loads((folder / "results.json").read_text())


def statuses(folder):
    return {m["backend"]: m["status"] for m in load(folder)["cases"][0]["measurements"]}


@pytest.fixture
def _no_peers(monkeypatch):
    find_spec = _backends.find_spec
    monkeypatch.setattr(
        _backends, "find_spec", lambda name: None if name in _backends.PEERS else find_spec(name)
    )


def test_version(opsmith_command):
    assert opsmith_command("--version") == (0, f"opsmith {opsmith.__version__}\n", "")


@pytest.mark.usefixtures("_no_peers")
def test_info(opsmith_command):
    code, out, _ = opsmith_command("info")
    facts = dict(line.split(maxsplit=1) for line in out.splitlines())
    assert code == 0
    assert facts["ISA"].startswith(opsmith.get_isa())
    assert facts["Threads"] == str(opsmith.get_num_threads())
    assert "opsmith[peers]" in facts["Peers"]


@pytest.mark.usefixtures("_no_peers")
def test_the_base_install_runs_and_saves(opsmith_command, tmp_path):
    folder = tmp_path / "new" / "folder"
    note = '[bold]a "note"[/oops] :smile:'
    code, out, _ = opsmith_command("bench calls --runs 3 --info", note, "--out", folder)
    assert code == 0
    assert note in out
    assert "np.add" in out

    saved = load(folder)
    assert (saved["format"], saved["version"], saved["complete"]) == ("opsmith-bench", 1, True)
    assert saved["info"] == note
    assert [backend["name"] for backend in saved["backends"]] == ["opsmith", "numpy"]
    case = saved["cases"][1]
    assert case["key"] == "softmax 2x2 axis=-1 float32 forward cpu"
    ours, numpys = case["measurements"]
    samples = sorted(sample for turn in ours["rounds"] for sample in turn["samples_s"])
    assert len(samples) == 3
    assert ours["median_s"] == samples[1]
    assert ours["speedup"] == numpys["median_s"] / ours["median_s"]

    with (folder / "results.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == sum(len(case["measurements"]) for case in saved["cases"])
    expected = {
        "operator": "softmax",
        "shape": "2x2",
        "axis": "-1",
        "dtype": "float32",
        "mode": "forward",
        "backend": "opsmith",
        "status": "ok",
        "median_s": str(ours["median_s"]),
        "speedup": str(ours["speedup"]),
    }
    assert {column: rows[1][column] for column in expected} == expected


def test_list_flags_take_several_values_or_repeat(opsmith_command):
    spread = opsmith_command("bench --list --axis 0 -1 --shape 2x3 4x5 softmax pick")
    repeated = opsmith_command(
        "bench softmax pick --axis 0 --axis=-1 --shape 2x3 --shape 4x5 --list"
    )
    assert spread == repeated
    assert len(spread.out.splitlines()) == 8


@pytest.mark.usefixtures("_no_peers")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("sofmax", "Did you mean softmax"),
        ("qqq", "Known: calls, nn, softmax"),
        ("--backend troch", "Did you mean torch"),
        ("--backend torch", "opsmith[peers]"),
        ("--backend numpy=", "NAME or NAME=PYTHON"),
        ("--backend numpy=/no/such/python", "not an executable file"),
        ("--backend json.nothing", "No module named 'json.nothing'"),
        ("--dtype flaot32", "Did you mean float32"),
        ("--shape 3x0", "not a shape"),
        ("--shape 3x", "not a shape"),
        ("softmax --shape 10000000x10000000", "GB of memory"),
        ("softmax --axis 2", "axis 2 is out of range for 2-D data"),
        ("pooling --axis 0", "takes an axis"),
        ("fully_connected --shape 4x4", "as in 64x128,32x128"),
        ("fully_connected --shape 4x4,4x5", "OUTPUTSxINPUTS"),
        ("convolution --shape 1x1x2,1x1x3", "kernel is larger"),
        ("nn --max-elements 1", "over --max-elements"),
        ("--threads 0", "--threads"),
        ("--runs 0", "--runs"),
    ],
)
def test_bad_usage_is_explained_and_writes_nothing(opsmith_command, tmp_path, arguments, message):
    code, out, err = opsmith_command(f"bench {arguments} --out", tmp_path / "out")
    assert (code, out) == (2, "")
    assert message in err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("out", "message"), [(".", "already exists"), ("results.csv/below", "Not a directory")]
)
def test_existing_files_are_left_alone(opsmith_command, tmp_path, out, message):
    (tmp_path / "results.csv").write_text("mine")
    code, _, err = opsmith_command(f"{TINY} --out", tmp_path / out)
    assert code == 2
    assert message in err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_wrong_opsmith_exits_1(opsmith_command, write_interpreter):
    python = write_interpreter("import opsmith; opsmith.npx.softmax = lambda x, axis: x")
    code, out, _ = opsmith_command(f"{TINY} --backend numpy", f"opsmith={python}")
    assert code == 1
    assert "opsmith wrong on softmax 2x3" in out


def test_a_wrong_peer_exits_0(opsmith_command, write_module):
    write_module("careless", "def softmax(x, axis): return x")
    code, out, _ = opsmith_command(f"{TINY} --backend opsmith careless")
    assert code == 0
    assert "careless wrong on softmax 2x3" in out


@pytest.mark.usefixtures("_no_peers")
def test_another_environment_needs_no_opsmith(
    opsmith_command, write_interpreter, monkeypatch, tmp_path
):
    python = write_interpreter(
        "sys.modules['opsmith'] = None; import numpy; numpy.__version__ = '1'"
    )
    monkeypatch.setenv("OPSMITH_BACKENDS", f"numpy={python}")
    _, out, _ = opsmith_command(f"{TINY} --out", tmp_path / "out")
    assert ", numpy 1\n" in out
    assert statuses(tmp_path / "out") == {"opsmith": "ok", "numpy": "ok"}


def test_a_broken_peer_that_nobody_asked_for_is_skipped(opsmith_command, write_module, tmp_path):
    for peer in ("torch", "onnx", "onnxruntime"):
        write_module(peer, "raise ImportError('half installed')")
    code, _, err = opsmith_command(f"{TINY} --out", tmp_path / "out")
    assert code == 0
    assert "half installed" in err
    assert statuses(tmp_path / "out") == {"opsmith": "ok", "numpy": "ok"}


@pytest.mark.parametrize(("name", "code"), [("SIGINT", 130), ("SIGKILL", -9)])
def test_a_stopped_run_keeps_what_was_measured(write_module, tmp_path, name, code):
    write_module(
        "stopper",
        f"""
        import os, signal, time
        import numpy as np

        def activation(data, act_type):
            if act_type == "relu":
                return np.maximum(data, 0)
            parent = os.getppid()
            os.kill(parent, signal.{name})
            while os.getppid() == parent:
                time.sleep(0.01)
        """,
    )
    words = "-m opsmith bench activation --shape 8 --backend stopper --runs 1 --out"
    run = subprocess.run(
        [sys.executable, *words.split(), tmp_path / "out"],
        timeout=60,
        # A shell starts its background jobs with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    saved = load(tmp_path / "out")
    assert run.returncode == code
    assert not saved["complete"]
    assert [case["options"] for case in saved["cases"]] == [{"act_type": "relu"}]
