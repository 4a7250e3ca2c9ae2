"""Pickles, threads, `fork`, Ctrl-C and memory."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_same, linux_only, normal, run_python
from onnx_models import Level, model, session

import opsmith
import opsmith.onnx as ort

TEXT = """(float[n, 256] x) => (y, z) {
    a = MatMul(x, w)  b = Relu(a)  y = Softmax(b)
    s = Shape(b)  c = Reshape(x, s)  z = Add(b, c) }"""
CONTENT = model(TEXT, w=normal(256, 256) / 16)
FEED = {"x": normal(3, 256)}


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model.onnx").write_bytes(CONTENT)
    return tmp_path / "model.onnx"


def test_a_pickle_has_the_model_and_the_options_though_the_file_is_gone(path):
    made = session(path, Level.ORT_ENABLE_EXTENDED, weights="float16")
    path.unlink()
    twin = pickle.loads(pickle.dumps(made))
    assert_same(twin.run(None, FEED), made.run(None, FEED))
    assert twin.get_session_options().graph_optimization_level is Level.ORT_ENABLE_EXTENDED
    assert twin.__getstate__() == made.__getstate__()


def test_a_file_that_changes_alters_no_result_and_is_not_pickled(path):
    made = session(path)
    before = made.run(None, FEED)
    path.write_bytes(bytes(10))
    assert_same(made.run(None, FEED), before)
    with pytest.raises(ValueError, match="has changed"):
        pickle.dumps(made)


def test_a_newer_pickle_is_refused():
    state = session(CONTENT).__getstate__() | {"version": 2}
    with pytest.raises(ValueError, match="version 2"):
        ort.InferenceSession.__new__(ort.InferenceSession).__setstate__(state)


def test_eight_threads_get_the_serial_answers():
    opsmith.set_num_threads(2)
    made, feeds = session(CONTENT), [{"x": normal(1 + 7 * at % 90, 256)} for at in range(200)]
    serial = [made.run(None, feed) for feed in feeds]
    with ThreadPoolExecutor(8) as pool:
        for got, want in zip(pool.map(made.run, [None] * 200, feeds), serial, strict=True):
            assert_same(got, want)


def test_a_failed_node_is_named_and_leaves_the_session_usable():
    made = session(model("(float[3] x, int64 i) => (y) { [pick] y = Gather(x, i) }"))
    with pytest.raises(IndexError, match="Gather 'pick'"):
        made.run(None, {"x": [1, 2, 3], "i": 3})
    assert_same(made.run(None, {"x": [1, 2, 3], "i": 2})[0], np.float32(3))


@linux_only
def test_memory_stays_flat_and_a_forked_child_runs(path):
    code = """
        import os, sys
        import numpy as np
        import opsmith.onnx as ort
        session, x = ort.InferenceSession(sys.argv[1]), np.ones((500, 256), "f")

        def resident_after(sizes):
            for size in sizes:
                session.run(None, {"x": x[:size]})
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")

        warm = resident_after(range(1, 501, 3))
        assert resident_after(at * 37 % 500 for at in range(1000)) < warm + (4 << 20)
        want = session.run(None, {"x": x})
        if not (child := os.fork()):
            os._exit(not np.array_equal(session.run(None, {"x": x}), want))
        print(os.waitpid(child, 0)[1])
    """
    assert run_python(code, path, OPSMITH_NUM_THREADS="2") == "0"


@linux_only
def test_ctrl_c_stops_an_endless_loop(tmp_path):
    text = """(float[1] x, bool go) => (y) { y = Loop("", go, x) <body =
        b (int64 i, bool c, float[1] a) => (d, z) { d = Identity(c)  z = Neg(a) }> }"""
    (tmp_path / "m").write_bytes(model(text))
    code = """
        import signal, sys
        import opsmith.onnx as ort
        session = ort.InferenceSession(sys.argv[1])
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            session.run(None, {"x": [1], "go": True})
        except KeyboardInterrupt:
            print(session.run(None, {"x": [1], "go": False})[0])
    """
    assert run_python(code, tmp_path / "m") == "[1.]"
