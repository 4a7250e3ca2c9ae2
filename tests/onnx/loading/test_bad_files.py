"""A damaged file gives a documented error, or else a session that runs or gives one."""

from contextlib import suppress

import numpy as np
import pytest
from helpers import linux_only, normal, run_python
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx_models import model

import opsmith.onnx as ort

pytestmark = pytest.mark.filterwarnings("ignore:these nodes run on")

TEXT = """(float[n, 8] x, bool p) => (float[n, 600] y) {
    a = Gemm<alpha = 0.5, transB = 1>(x, w, b)
    s = Constant<value_ints = [-1, 600]>()
    c = Reshape(a, s)
    y = If(p) <then_branch = t () => (u) { u = com.microsoft.F<axis = 1>(c) },
               else_branch = e () => (v) { v = Relu(c) }> }
    <domain: "com.microsoft", opset_import: ["" : 21]>
    F <axis> (a) => (b) { b = Softmax<axis: int = @axis>(a) }"""
WEIGHTS = {"w": normal(600, 8), "b": normal(1)}
CONTENT = model(TEXT, **WEIGHTS)
FEED = {"x": normal(2, 8), "p": np.array(True)}
START = CONTENT.index(WEIGHTS["w"].tobytes())
STRUCTURE = [*range(START), *range(START + WEIGHTS["w"].nbytes, len(CONTENT))]
DOCUMENTED = (ValueError, TypeError, IndexError, MemoryError, RuntimeError, FileNotFoundError)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "Git LFS pointer"),
        (b"<!DOCTYPE html><title>Not found</title>", "not an ONNX model"),
        (b"\x14\0\0\0ORTM" + bytes(50), r"\.ort format"),
        (bytes(100), "not an ONNX model"),
        (CONTENT[:5000], "truncated"),
    ],
    ids=range(6),
)
def test_what_is_no_model(content, complaint, tmp_path):
    (tmp_path / "bad.onnx").write_bytes(content)
    with pytest.raises(ValueError, match=rf"bad\.onnx.*{complaint}"):
        ort.InferenceSession(tmp_path / "bad.onnx")


def test_what_is_no_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.onnx"):
        ort.InferenceSession(tmp_path / "absent.onnx")
    with pytest.raises(ValueError, match="not a regular file"):
        ort.InferenceSession(tmp_path)
    with pytest.raises(TypeError, match=r"path_or_bytes.*got int"):
        ort.InferenceSession(3)


def test_every_truncation_is_refused():
    assert ort.InferenceSession(CONTENT).run(None, FEED)[0].shape == (2, 600)
    for length in STRUCTURE:
        with pytest.raises((ValueError, NotImplementedError), match=r"truncated|empty|supported"):
            ort.InferenceSession(CONTENT[:length])


@settings(max_examples=400)
@given(st.lists(st.tuples(st.sampled_from(STRUCTURE), st.integers(0, 255)), min_size=1, max_size=3))
def test_mutations(changes):
    content = bytearray(CONTENT)
    for position, byte in changes:
        content[position] = byte
    with suppress(*DOCUMENTED):
        results = ort.InferenceSession(content).run(None, FEED)
        assert all(isinstance(each, np.ndarray) for each in results)


@linux_only
def test_a_tiny_file_that_asks_for_a_huge_constant(tmp_path):
    shape = np.array([1 << 20, 1 << 20])
    text = "() => (y) { a = ConstantOfShape(shape)  y = Exp(a) }"
    (tmp_path / "m").write_bytes(model(text, shape=shape))
    code = """
        import resource, sys
        import opsmith.onnx as ort
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (1 << 30),) * 2)
        try:
            ort.InferenceSession(sys.argv[1]).run(None, {})
        except (MemoryError, ValueError) as error:
            print(error)
    """
    assert run_python(code, tmp_path / "m").startswith("node ")
