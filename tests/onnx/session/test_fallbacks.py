"""Nodes that we lack. Some tests take one away, so that they outlast our gaining more."""

import numpy as np
import onnx
import pytest
from helpers import assert_same, normal
from onnx_models import model, on_onnxruntime, session, steps

from opsmith.onnx._nodes import fallback
from opsmith.onnx._running import registry

X = normal(3, 4)


@pytest.fixture
def lacking(monkeypatch):
    def remove(op):
        assert registry._entries(op)  # A rare family is imported first.
        monkeypatch.delitem(registry._ENTRIES, op)

    return remove


def checked(content, feed):
    with pytest.warns(RuntimeWarning, match="reference evaluator") as caught:
        made = session(content)
    (warning,) = caught
    assert all(name in str(warning.message) for name in made.fallbacks)
    assert warning.filename.endswith("onnx_models.py")
    for got, want in zip(made.run(None, feed), on_onnxruntime(content, feed), strict=True):
        np.testing.assert_allclose(got, want, atol=1e-6, strict=True)
    return made


def test_no_pass_reinterprets_one(lacking):
    lacking("Relu")
    text = "(float[3, 4] x) => (y) { a = MatMul(x, w)  [rectify] b = Relu(a)  y = Neg(b) }"
    made = checked(model(text, w=normal(4, 5)), {"x": X})
    assert made.fallbacks == ["Relu 'rectify'"]
    assert "opsmith.Fallback" in steps(made)


def test_in_a_subgraph_with_absent_inputs_and_several_outputs(lacking):
    lacking("Clip")
    lacking("TopK")
    text = """(float[3, 4] x, bool p) => (y, values, places) {
        y = If(p) <then_branch = t () => (u) { u = Clip(x, "", high) },
                   else_branch = e () => (v) { v = Neg(x) }>
        values, places = TopK<axis = 0>(y, k) }"""
    content = model(text, high=np.float32(9), k=[2])
    assert checked(content, {"x": X, "p": np.array(True)}).fallbacks == [
        "Clip 'u'",
        "TopK 'values'",
    ]


def test_one_that_has_subgraphs(lacking):
    lacking("If")
    text = """(float[3, 4] x, bool p) => (y) { a = Abs(x)
        y = If(p) <then_branch = t () => (u) { u = Add(a, x) },
                   else_branch = e () => (v) { v = Neg(x) }> }"""
    for p in (True, False):
        checked(model(text), {"x": X, "p": np.array(p)})


def test_the_domain_of_classical_models():
    text = "(float[3, 4] x) => (y) { y = ai.onnx.ml.Scaler<offset = [1.0], scale = [2.0]>(x) }"
    proto = onnx.load_from_string(model(text))
    proto.opset_import.add(domain="ai.onnx.ml", version=1)
    checked(proto.SerializeToString(), {"x": X})


def test_a_node_that_changed_after_our_newest_opset(monkeypatch):
    monkeypatch.setattr(fallback, "NEWEST_OPSET", 13)
    content = model("(float[3, 4] x) => (y) { a = Neg(x)  y = Relu(a) }", opset=14)
    assert checked(content, {"x": X}).fallbacks == ["Relu 'y'"]


@pytest.mark.parametrize(
    ("node", "opset", "complaint"),
    [
        ("Nothing(x)", 21, "Nothing of domain 'ai.onnx', opset 21"),
        ("com.microsoft.Nothing(x)", 21, "Nothing of domain 'com.microsoft', opset 1"),
        ("Neg<twice = 1>(x)", 21, "twice"),
        ("Neg(x)", 999, "Neg of domain 'ai.onnx', opset 999"),
        ("Add<broadcast = 1, axis = 0>(x, x)", 6, "convert the model"),
    ],
)
def test_what_nobody_has_is_refused_at_load(node, opset, complaint):
    with pytest.raises(NotImplementedError, match=f"node .* 'mine': .*{complaint}"):
        session(model(f"(float[3, 4] x) => (y) {{ [mine] y = {node} }}", opset))


def test_a_model_that_needs_none_lists_none():
    made = session(model("(float[3, 4] x) => (y) { y = Neg(x) }"))
    assert made.fallbacks == []
    assert_same(made.run(None, {"x": X})[0], -X)
