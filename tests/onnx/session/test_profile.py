"""`session.profile`."""

import itertools
import threading

import numpy as np
import pytest
from onnx_models import Level, model, session, steps

from opsmith import ffi, npx
from opsmith.onnx import _profiling
from opsmith.onnx._ir.graph import Graph, Node, Value, extract
from opsmith.onnx._running import registry
from opsmith.onnx._running.context import RunContext
from opsmith.onnx._running.program import Program

X = np.ones((2, 3), "f")
LOOP = """(int64 n, float[2, 3] x) => (y) {
    y = Loop(n, , x) <body = turn (int64 i, bool go, float[2, 3] a) => (bool on, float[2, 3] b) {
        on = Identity(go)
        is_early = Less(i, two)
        b = If(is_early) <
            then_branch = early () => (float[2, 3] c) { c = Sin(a) },
            else_branch = late () => (float[2, 3] d) { d = Cos(a) }>
    }>
}"""


def looping():
    return session(model(LOOP, two=np.int64(2)), Level.ORT_DISABLE_ALL)


def test_a_row_names_the_nodes_the_method_and_the_result():
    weight = np.ones((16, 16, 3, 3), "f")
    text = "(float[1, 16, 9, 9] x) => (y) { c = Conv(x, w)\n r = Relu(c)\n y = NonZero(r) }"
    made = session(model(text, w=weight))
    feed = {"x": np.ones((1, 16, 9, 9), "f")}
    rows = made.profile(feed)
    assert [row.op for row in rows] == steps(made)
    assert [row.step for row in rows] == [str(number + 1) for number in range(len(rows))]
    (conv,) = [row for row in rows if "Conv" in row.op]
    assert conv.nodes == ("Conv 'c'", "Relu 'r'")
    assert (conv.shape, conv.calls, conv.fell_back) == ((1, 16, 7, 7), 1, False)
    assert conv.method == ffi.get_function("runtime.last_method")("convolution")
    assert all(row.seconds > 0 for row in rows)


def test_no_method_is_stale_and_none_is_lost_by_repeating():
    npx.convolution(np.ones((1, 2, 4, 4), "f"), np.ones((2, 2, 3, 3), "f"))
    text = "(float[2, 3] x) => (y) { a = Softmax(x)\n b = Sin(a)\n y = Softmax(b) }"
    first, between, second = session(model(text), Level.ORT_DISABLE_ALL).profile({"x": X})
    assert first.method == second.method == ffi.get_function("runtime.last_method")("softmax")
    assert first.method
    assert between.method == ""


@pytest.mark.parametrize(
    ("node", "layout"),
    [
        ("Neg(x)", "row-major"),
        ("Transpose<perm = [0, 3, 1, 2]>(x)", "channels-last"),
        ("Transpose<perm = [0, 2, 1, 3]>(x)", "transposed"),
        ("Slice(x, one, three, three)", "strided"),
        ("Expand(x, larger)", "broadcast"),
        ("SequenceConstruct(x)", ""),
    ],
)
def test_layouts(node, layout):
    sizes = {"one": [1], "three": [3], "larger": [2, 2, 3, 4, 5]}
    content = model(f"(float[2, 3, 4, 5] x) => (y) {{ y = {node} }}", **sizes)
    rows = session(content, Level.ORT_DISABLE_ALL).profile({"x": np.ones((2, 3, 4, 5), "f")})
    assert [row.layout for row in rows] == [layout]


def test_steps_inside_loops_and_branches():
    rows = {row.op: row for row in looping().profile({"n": 5, "x": X})}
    calls = {op: rows[op].calls for op in ("Loop", "If", "Sin", "Cos")}
    assert calls == {"Loop": 1, "If": 5, "Sin": 2, "Cos": 3}
    assert (rows["Sin"].step, rows["Cos"].step) == (rows["If"].step + ".1", rows["If"].step + ".2")
    assert not any(row.fell_back for row in rows.values())
    assert "Cos" not in [row.op for row in looping().profile({"n": 2, "x": X})]


def test_a_time_is_the_best_and_leaves_out_inner_steps(monkeypatch):
    now, costs = [0.0], itertools.chain([0.5] * 3, [7, 3, 5])  # Three calls are not timed.

    def slow_sine(x):
        now[0] += next(costs)
        return x

    monkeypatch.setattr(_profiling, "perf_counter", lambda: now[0])
    monkeypatch.setitem(registry._ENTRIES, "Sin", [registry._Entry(1, lambda node: slow_sine)])
    rows = looping().profile({"n": 1, "x": X}, runs=3)
    assert {row.op: row.seconds for row in rows if row.seconds} == {"Sin": 3}


@pytest.mark.parametrize("suits", [True, False])
def test_a_fused_step_that_falls_back_shows_its_nodes(suits, monkeypatch):
    entry = registry._Entry(1, lambda node: lambda x: -x if suits else NotImplemented)
    monkeypatch.setitem(registry._ENTRIES, "opsmith.Picky", [entry])
    x = Value("x")
    part, fused = Node("Neg", [x]), Node("opsmith.Picky", [x])
    fused.unfused = extract([part], [x], [part.output])
    program = Program(Graph([x], [fused.output]))
    rows = _profiling.profile(RunContext(), lambda: program(X), 1)
    inner = [] if suits else [("1.1", "Neg", False)]
    found = [(row.step, row.op, row.fell_back) for row in rows]
    assert found == [("1", "opsmith.Picky", not suits), *inner]


def test_other_threads_are_neither_counted_nor_changed():
    made, stop, answers = looping(), threading.Event(), []
    wanted = made.run(None, {"n": 4, "x": X})[0]

    def keep_running():
        while not (answers and stop.wait(0.0002)):
            answers.append(made.run(None, {"n": 4, "x": X})[0])

    thread = threading.Thread(target=keep_running)
    thread.start()
    try:
        rows = made.profile({"n": 2, "x": X}, runs=200)
    finally:
        stop.set()
        thread.join()
    assert {row.op: row.calls for row in rows if row.op in ("Sin", "Cos")} == {"Sin": 2}
    assert all(np.array_equal(answer, wanted) for answer in answers)


def test_rows_go_into_a_data_frame():
    frame = pytest.importorskip("pandas").DataFrame(looping().profile({"n": 3, "x": X}))
    assert frame.groupby("op")["calls"].sum()["If"] == 3


def test_bad_arguments_leave_the_session_usable():
    made = looping()
    with pytest.raises(ValueError, match="missing the input 'n'"):
        made.profile({"x": X})
    for runs in (0, 1.5):
        with pytest.raises(ValueError, match="profile: runs must be"):
            made.profile({"n": 1, "x": X}, runs=runs)
    np.testing.assert_allclose(made.run(None, {"n": 1, "x": X})[0], np.sin(X), rtol=1e-6)
