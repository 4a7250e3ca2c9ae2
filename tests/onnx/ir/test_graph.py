import numpy as np

from opsmith.onnx._ir.graph import Graph, Node, Value, constant, replace
from opsmith.onnx._ir.patterns import Anything, Number, Op, product, rewrite
from opsmith.onnx._running.program import Program
from opsmith.onnx._running.registry import computes

X = Anything("x")
computes("test.Declines")(lambda *inputs: NotImplemented)


def apply(op, *inputs):
    values = [each if isinstance(each, Value) else constant(np.float32(each)) for each in inputs]
    return Node(op, values).output


def ops(graph):
    return [node.op for node in graph.nodes()]


def fused(pattern, x, *outputs):
    graph = Graph([x], outputs)
    rewrite(graph, pattern, lambda match: match.or_unfused(Node("test.Declines", [match["x"]])))
    return graph


def test_what_nothing_reads_lets_go_of_its_inputs():
    x, weight = Value(), constant(np.ones(3))
    y = apply("Neg", apply("Mul", x, weight))
    graph = Graph([x], [y, y])
    replace(y, apply("Abs", x))
    assert (ops(graph), weight.readers, len(x.readers)) == (["Abs"], {}, 1)


def test_a_long_chain_needs_no_recursion():
    x = y = Value()
    for _ in range(5000):
        y = apply("Add", y, 1)
    graph = Graph([x], [y])
    assert Program(graph)(np.float32(0)) == [5000]
    replace(y, x)
    assert (ops(graph), list(x.readers)) == ([], [graph.sink])


def test_only_commutative_operands_swap():
    x = Value()
    assert ops(fused(X * 2, x, apply("Mul", 2, x))) == ["test.Declines"]
    assert ops(fused(X - 2, x, apply("Sub", 2, x))) == ["Sub"]


def test_a_product_matches_in_any_order():
    x = Value()
    pattern = product(X, 0.5, X + 1)
    y = apply("Mul", apply("Mul", apply("Add", 1, x), x), 0.5)
    assert ops(fused(pattern, x, y)) == ["test.Declines"]


def test_a_name_stands_for_one_value():
    x, other = Value(), Value()
    assert ops(fused(X * -X, x, apply("Mul", x, apply("Neg", other)))) == ["Neg", "Mul"]


def test_an_inner_value_that_is_read_elsewhere_refuses_the_match():
    x = Value()
    inner = apply("Neg", x)
    assert ops(fused(Op("Abs", -X), x, apply("Abs", inner), inner)) == ["Neg", "Abs"]


def test_a_number_that_might_add_axes_is_no_number():
    x = Value()
    assert ops(fused(X * Number(), x, apply("Mul", x, [[2]]))) == ["Mul"]
    x.shape = (3, 4)
    assert ops(fused(X * Number(), x, apply("Mul", x, [[2]]))) == ["test.Declines"]


def test_a_fused_node_that_declines_runs_its_parts():
    x = Value()
    graph = fused((X + 1) * X, x, apply("Mul", apply("Add", x, 1), x))
    assert ops(graph) == ["test.Declines"]
    assert Program(graph)(np.float32(3)) == [12]
