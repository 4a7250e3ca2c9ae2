import json

import numpy as np
import pytest

from opsmith.bench._catalogue import OPERATORS
from opsmith.bench._errors import UsageError
from opsmith.bench._records.coverage_json import load_coverage
from opsmith.bench._running import engine

FAULTY = """
    import os, time
    from numpy import sqrt

    exp = lambda a: a
    sin = lambda a: os.abort()
    cos = lambda a: time.sleep(600)
    tan = lambda a: 1 / 0

    def tanh(a):
        raise NotImplementedError("not for floats")
"""


def statuses(folder, backend):
    entries = load_coverage(folder)["operators"]
    return {each["operator"]: each["results"][backend]["status"] for each in entries}


@pytest.fixture
def saved(opsmith_command, tmp_path):
    assert opsmith_command("coverage exp --backend numpy --out", tmp_path / "out").code == 0
    return tmp_path / "out" / "coverage.json"


def test_each_kind_of_failure_is_counted_and_named(opsmith_command, write_module, tmp_path):
    write_module("faulty", FAULTY)
    words = "coverage exp sin cos tan tanh log sqrt --backend faulty --timeout 2 --out"
    code, out, _ = opsmith_command(words, tmp_path / "out")
    assert code == 0
    assert statuses(tmp_path / "out", "faulty") == {
        "exp": "wrong",
        "sin": "crashed",
        "cos": "timeout",
        "tan": "error",
        "tanh": "unsupported",
        "log": "missing",
        "sqrt": "ok",
    }
    assert ["common", "7", "6", "2", "1"] in [line.split()[-5:] for line in out.splitlines()]
    assert "missing (1): log" in out
    assert "tan: ZeroDivisionError" in out


def test_numpy_is_right_everywhere_and_opsmith_has_only_its_own(opsmith_command, tmp_path):
    assert opsmith_command("coverage --backend numpy opsmith --out", tmp_path).code == 0
    for name, status in statuses(tmp_path, "numpy").items():
        is_absent = OPERATORS[name].reference and not hasattr(np, name)
        assert status == ("missing" if is_absent else "ok"), name
    ours = statuses(tmp_path, "opsmith")
    assert (ours["softmax"], ours["exp"]) == ("ok", "missing")


def test_an_earlier_file_is_left_alone(opsmith_command, saved):
    before = saved.read_bytes()
    code, out, err = opsmith_command("coverage sin --backend numpy --out", saved.parent)
    assert (code, out) == (2, "")
    assert "already exists" in err
    assert saved.read_bytes() == before
    assert opsmith_command("coverage sin --backend numpy --out", saved / "below").code == 2


def test_an_unknown_operator_gets_the_nearest_names(opsmith_command):
    code, _, err = opsmith_command("coverage sqrtt")
    assert code == 2
    assert "sqrt" in err.replace("sqrtt", "")


def test_ctrl_c_keeps_what_was_checked(opsmith_command, monkeypatch, tmp_path):
    make_inputs = engine.make_inputs

    def interrupt_at_sin(case, seed):
        if case.operator == "sin":
            raise KeyboardInterrupt
        return make_inputs(case, seed)

    monkeypatch.setattr(engine, "make_inputs", interrupt_at_sin)
    assert opsmith_command("coverage exp sin --backend numpy --out", tmp_path).code == 130
    document = load_coverage(tmp_path)
    assert not document["complete"]
    assert [bool(entry["results"]) for entry in document["operators"]] == [True, False]


def test_an_answer_that_cannot_be_judged_costs_one_cell(opsmith_command, monkeypatch, tmp_path):
    monkeypatch.setattr(engine.Reference, "judge", lambda self, answers: 1 / 0)
    assert opsmith_command("coverage exp sin --backend numpy --out", tmp_path).code == 0
    assert statuses(tmp_path, "numpy") == {"exp": "error", "sin": "error"}


def test_a_library_cannot_send_commands_to_the_terminal(opsmith_command, write_module):
    write_module("loud", r"__version__ = '\x1b[2J'" "\ndef exp(a): raise ValueError(__version__)")
    out = opsmith_command("coverage exp --backend loud").out
    assert "ValueError" in out
    assert "\x1b" not in out


def test_a_damaged_file_gets_a_message(saved):
    text = saved.read_text()
    document = json.loads(text)
    damaged = [text[:-20], "", "[]", "[" * 100_000, text.replace('"ok"', '"fine"')]
    damaged += [json.dumps(document | {key: 3}) for key in ("format", "backends", "operators")]
    damaged.append(json.dumps(document | {"operators": [None]}))
    for each in damaged:
        saved.write_text(each)
        with pytest.raises(UsageError, match="damaged"):
            load_coverage(saved)
    saved.write_text(json.dumps(document | {"version": 99}))
    with pytest.raises(UsageError, match="newer"):
        load_coverage(saved)
