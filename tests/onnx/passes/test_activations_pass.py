"""Each exporter's spelling of an activation is recognised, and nothing that differs from one."""

import ast
import itertools

import numpy as np
import pytest
from onnx_models import assert_matches_onnxruntime, model

from opsmith.onnx._loading import load
from opsmith.onnx._loading.files import Source
from opsmith.onnx._passes.activations import fuse_activations

OPERATORS = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Div: "Div", ast.Pow: "Pow"}
X = {"x": np.linspace(-25, 25, 402, dtype="f").reshape(2, -1)}

SPELLINGS = {
    "gelu": [
        "x * (Erf(x / 1.4142135) + 1) * 0.5",
        "x * (0.5 * (Erf(x / 1.4142135) + 1))",
        "(0.5 * x) * (1 + Erf(0.70710678 * x))",
        "x * (0.5 + Erf(x / 1.41421) / 2)",
        "0.5 * x * (1 - Erf(Neg(x) * 0.70710678))",
        "Gelu(x)",
        "ms.Gelu(x)",
    ],
    "gelu_tanh": [
        "0.5 * x * (1 + Tanh(0.7978845608 * (x + 0.044715 * x**3)))",
        "0.5 * (x * (1 + Tanh(0.797885 * (x + x * (x * x) * 0.044715))))",
        "0.5 * x * (1 + Tanh(x * 0.7978845608 * (1 + 0.044715 * x * x)))",
        "x * Sigmoid(x * (1.5957691 + 0.07135482 * x**2))",
        "Gelu(x, approximate='tanh')",
        "ms.FastGelu(x)",
    ],
    "silu": [
        "x * Sigmoid(x)",
        "Sigmoid(1 * x) * x",
        "x / (1 + Exp(Neg(x)))",
        "ms.QuickGelu(x, alpha=1.0)",
    ],
    "hard_swish": [
        "x * Clip(x + 3, 0, 6) / 6",
        "Clip(3 + x, 0, 6) * 0.16666667 * x",
        "x * (Min(Relu(x + 3), 6) / 6)",
        "x * HardSigmoid(x, alpha=0.1666667)",
        "HardSwish(x)",
    ],
    "hard_sigmoid": ["Clip(x + 3, 0, 6) / 6", "Max(0, Min(x / 6 + 0.5, 1))"],
    "relu6": ["Clip(x, 0, 6)", "Min(Max(x, 0), 6)", "Clip(Relu(x), 0, 6)"],
    "relu": ["Relu(x)", "Max(0, x)"],
    "mish": [
        "x * Tanh(Softplus(x))",
        "x * Tanh(Log(Exp(x) + 1))",
        "x * Tanh(Where(Greater(x, 20), x, Softplus(x)))",
    ],
    "softrelu": ["Softplus(x)", "Where(Greater(x * 1, 20), x, Softplus(x * 1) / 1)"],
    "sigmoid": ["Sigmoid(x)", "Reciprocal(1 + Exp(x * -1))"],
    "softsign": ["x / (1 + Abs(x))"],
    "log_sigmoid": ["Neg(Softplus(Neg(x)))"],
    "tanh": ["Tanh(x)"],
}
NEAR_MISSES = [
    "x * (Erf(x / 1.41) + 1) * 0.5",
    "x * (Erf(x / 1.4142135) + 1)",
    "x * (Erf(1.4142135 / x) + 1) * 0.5",
    "0.5 * x * (1 + Tanh(0.7978845608 * (x + 0.044715 * x**2)))",
    "x * Sigmoid(1.702 * x)",
    "Sin(x) * Sigmoid(x)",
    "x * HardSigmoid(x)",
    "x * Clip(x + 3, 0, 5) / 6",
    "Clip(x, 0, 7)",
    "Clip(x, 6, 0)",
    "Where(Greater(x, 2), x, Softplus(x))",
    "Max(x + 12582912 - 12582912, 0)",
]


def from_formula(formula):
    lines, constants, numbers = [], {}, itertools.count()

    def emit(tree):
        if isinstance(tree, ast.Name):
            return tree.id
        name = f"v{next(numbers)}"
        if isinstance(tree, ast.Constant | ast.UnaryOp):
            constants[name] = np.float32(ast.literal_eval(tree))
            return name
        if isinstance(tree, ast.BinOp):
            op, inputs = OPERATORS[type(tree.op)], [tree.left, tree.right]
        else:
            op, inputs = ast.unparse(tree.func).replace("ms.", "com.microsoft."), tree.args
            op += "".join(f"<{ast.unparse(each)}>".replace("'", '"') for each in tree.keywords)
        lines.append(f"{name} = {op}({', '.join([emit(each) for each in inputs])})")
        return name

    result = emit(ast.parse(formula, mode="eval").body)
    return model(f"(float[2, n] x) => ({result}) {{ {' '.join(lines)} }}", **constants)


def after_the_pass(content):
    """Each node's kind of activation, or else its op."""
    graph, _ = load(Source(content))
    fuse_activations(graph)
    return [node.attributes.get("kind", node.op) for node in graph.nodes()]


@pytest.mark.parametrize(
    ("kind", "formula"), [(kind, each) for kind, many in SPELLINGS.items() for each in many]
)
def test_a_spelling_becomes_one_node(kind, formula):
    content = from_formula(formula)
    assert after_the_pass(content) == [kind]
    assert_matches_onnxruntime(content, X, tolerance=1e-6)


@pytest.mark.parametrize("formula", NEAR_MISSES)
def test_a_near_miss_keeps_its_meaning(formula):
    content = from_formula(formula)
    assert after_the_pass(content) not in [[kind] for kind in SPELLINGS]
    assert_matches_onnxruntime(content, X, tolerance=1e-6)


def test_scales_around_an_activation_stay_outside_it():
    text = """(float[2, n] x) => (y) {
        t = Mul(x, a)  u = Add(t, a)  v = Add(u, three)  w = Clip(v, zero, six)
        p = Mul(u, w)  q = Div(p, six)  y = Mul(q, a)
    }"""
    numbers = {"zero": np.float32(0), "three": np.float32(3), "six": np.float32(6)}
    content = model(text, a=np.full(1, 0.7, "f"), **numbers)
    assert after_the_pass(content) == ["Mul", "Add", "hard_swish", "Mul"]
    assert_matches_onnxruntime(content, X)


def test_an_inner_value_with_another_reader_is_kept():
    content = model("(float[2, n] x) => (y, s) { s = Sigmoid(x) y = Mul(x, s) }")
    assert after_the_pass(content) == ["sigmoid", "Mul"]


def test_integers_and_constants_that_add_axes_are_left():
    bounds = {"low": np.int32(0), "high": np.int32(6)}
    content = model("(int32[3] x) => (y) { y = Clip(x, low, high) }", **bounds)
    assert after_the_pass(content) == ["Clip"]
    content = model("(float[3] x) => (y) { y = Max(x, zero) }", zero=np.zeros((1, 1), "f"))
    assert after_the_pass(content) == ["Max"]


@pytest.mark.parametrize(("op", "kind"), [("BiasGelu", "gelu"), ("FastGelu", "gelu_tanh")])
def test_a_bias_is_split_off(op, kind):
    text = f"(float[2, n] x) => (y) {{ y = com.microsoft.{op}(x, bias) }}"
    content = model(text, bias=np.linspace(-1, 1, 201, dtype="f"))
    assert after_the_pass(content) == ["Add", kind]
    assert_matches_onnxruntime(content, X)
