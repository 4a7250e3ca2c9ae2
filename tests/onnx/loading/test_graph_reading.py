"""Order, names, subgraphs and functions, and the limits on them."""

import numpy as np
import onnx
import pytest
from helpers import assert_same
from onnx import helper
from onnx_models import Level, assert_matches_onnxruntime, model, session, steps

from opsmith.onnx._loading import graphs, load
from opsmith.onnx._loading.files import Source

X = np.float32([[1, -2], [3, 4]])
LOCAL = '<domain: "com.microsoft", opset_import: ["" : 21, "com.microsoft" : 1]>'


def run(text, **feed):
    return session(model(text)).run(None, {"x": X, **feed})[0]


def test_unsorted_nodes_with_a_subgraph_that_reads_a_later_one():
    text = """(float[2, 2] x, bool p) => (y) {
        y = Add(a, b)
        a = If(p) <then_branch = t () => (u) { u = Neg(w)  w = Abs(c) },
                   else_branch = e () => (v) { v = Neg(x) }>
        b = Mul(c, c)
        c = Neg(x) }"""
    assert_same(run(text, p=np.array(True)), X * X - abs(X))


def test_a_subgraphs_names_hide_the_outer_ones():
    text = """(float[2, 2] x, bool p) => (y) {
        a = Neg(x)
        b = If(p) <then_branch = t () => (a) { x = Constant<value_float = 10.0>()  a = Add(x, x) },
                   else_branch = e () => (a) { a = Abs(x) }>
        y = Add(a, b) }"""
    assert_same(run(text, p=np.array(True)), 20 - X)
    assert_same(run(text, p=np.array(False)), abs(X) - X)


def test_dead_nodes_and_unnamed_outputs_go():
    text = "(float[2, 2] x) => (y) { a = Neg(x)  b = NoSuchNode(a)  y, m = Dropout(x) }"
    proto = onnx.load_from_string(model(text))
    proto.graph.node[-1].output[1] = ""
    graph, _ = load(Source(proto.SerializeToString()))
    assert [(node.op, len(node.outputs)) for node in graph.nodes()] == [("Dropout", 1)]
    assert list(graph.inputs[0].readers) == graph.nodes()


def test_each_open_size_has_a_token_of_its_own():
    graph, _ = load(Source(model("(float[n, n, -1, ?, 0, 3] x, float[n] z) => (x, z) {}")))
    x, z = (value.shape for value in graph.inputs)
    assert x[4:] == (0, 3)
    assert len({size for size in x + z if not isinstance(size, int)}) == 5


def test_functions_with_references_defaults_and_absent_inputs():
    content = model(
        f"""(float[2, 2] x) => (float[2, 2] y, float[2, 2] z) {{
        y = com.microsoft.Outer<slope = 0.5>(x)
        z = com.microsoft.Outer(y) }}
        {LOCAL} Outer <slope: float = 0.25> (a) => (b) {{
            x = com.microsoft.Inner<alpha: float = @slope>(a)
            b = com.microsoft.Inner(x) }}
        {LOCAL} Inner <alpha> (a, low) => (b) {{
            x = LeakyRelu<alpha: float = @alpha>(a)
            b = Clip(x, low) }}"""
    )
    y, z = session(content).run(None, {"x": X})
    np.testing.assert_allclose(y, np.where(X < 0, X * 0.5 * 0.01, X), rtol=1e-6)
    np.testing.assert_allclose(z, np.where(y < 0, y * 0.25 * 0.01, y), rtol=1e-6)
    assert steps(session(content, Level.ORT_DISABLE_ALL)) == ["LeakyRelu", "Clip"] * 4


def test_a_function_within_a_subgraph_within_a_function():
    content = model(f"""(float[2, 2] x, bool p) => (float[2, 2] y) {{
        y = com.microsoft.Choose<k = 3.0>(x, p) }}
        {LOCAL} Choose <k> (a, p) => (b) {{
            b = If(p) <then_branch = t () => (u) {{ u = com.microsoft.Scale<k: float = @k>(a) }},
                       else_branch = e () => (v) {{ v = Neg(a) }}> }}
        {LOCAL} Scale <k> (a) => (b) {{
            c = Constant<value_float: float = @k>()  b = Mul(a, c) }}""")
    assert_matches_onnxruntime(content, *({"x": X, "p": np.array(p)} for p in (True, False)))


def test_a_subgraph_that_is_passed_to_a_function_reads_the_callers_names():
    text = f"""(float[2, 2] x, bool p) => (y) {{
        a = Abs(x)
        y = com.microsoft.F<branch = t () => (u) {{ u = Add(a, x) }}>(x, p) }}
        {LOCAL} F <branch> (x, p) => (b) {{
            a = Neg(x)
            b = If(p) <then_branch: graph = @branch,
                       else_branch = e () => (v) {{ v = Mul(a, a) }}> }}"""
    assert_same(run(text, p=np.array(True)), abs(X) + X)
    assert_same(run(text, p=np.array(False)), X * X)


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("y = Neg(a)  a = Add(x, b)  b = Abs(a)", "cycle, through the nodes Add 'a', Abs 'b'$"),
        ("y = Neg(y)", "cycle, through the nodes Neg 'y'"),
        ("y = Neg(a)  a = Abs(q)", "node Abs 'a' reads 'q', which nothing defines"),
        ("a = Neg(x)", "nothing defines the output 'y'"),
        ("y = Neg(x)  y = Abs(x)", "'y' is defined twice"),
        ("y = opsmith.Dense(x, x)", "domain 'opsmith'"),
        ("y = Constant<value = 1>()", "node Constant 'y' cannot have"),
        (f"y = com.microsoft.F(x) }} {LOCAL} F (a) => (b) {{ b = com.microsoft.F(a)", "recursive"),
    ],
)
def test_bad_graphs(body, complaint):
    with pytest.raises(ValueError, match=complaint):
        run(f"(float[2, 2] x) => (y) {{ {body} }}")


def test_our_domain_cannot_be_spelt_in_a_nodes_type():
    proto = onnx.load_from_string(model("(float[2] x) => (y) { y = Neg(x) }"))
    proto.graph.node[0].op_type = "opsmith.Activation"
    with pytest.raises(ValueError, match="reserved"):
        session(proto.SerializeToString())


def test_functions_that_double_at_each_level_are_refused(monkeypatch):
    monkeypatch.setattr(graphs, "MAX_INLINED_NODES", 1000)
    doubling = "{0} F{1} (a) => (c) {{ b = com.microsoft.F{2}(a)  c = com.microsoft.F{2}(b) }}"
    functions = " ".join(doubling.format(LOCAL, at, at + 1) for at in range(40))
    with pytest.raises(ValueError, match="functions expand to over 1000 nodes"):
        run(f"(float[2, 2] x) => (y) {{ y = com.microsoft.F0(x) }} {functions}")


def nested(depth):
    proto = onnx.load_from_string(model("(float[2, 2] x, bool p) => (y) {}"))
    graph, name = proto.graph, "y"
    for level in range(depth):
        node = graph.node.add(op_type="If", input=["p"], output=[name])
        plain = helper.make_graph([], "e", [], [helper.make_empty_tensor_value_info("x")])
        node.attribute.append(helper.make_attribute("else_branch", plain))
        graph, name = node.attribute.add(name="then_branch", type=5).g, f"y{level}"
        graph.output.add(name=name)
    graph.node.add(op_type="Neg", input=["x"], output=[name])
    return proto.SerializeToString()


def test_subgraphs_nest_as_far_as_the_limit():
    deepest = session(nested(graphs.MAX_SUBGRAPH_DEPTH))
    assert_same(deepest.run(None, {"x": X, "p": np.array(True)})[0], -X)
    for depth in [graphs.MAX_SUBGRAPH_DEPTH + 1, 200]:
        with pytest.raises(ValueError, match="nested"):
            session(nested(depth))
