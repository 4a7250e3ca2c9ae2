"""Spelt-out attention becomes one step with the nodes' answers, and near misses do not."""

import io
import warnings

import numpy as np
import pytest
import torch
from onnx_layers import checked_steps, floats, layer
from onnx_models import assert_matches_onnxruntime, session, steps

from opsmith.onnx._running import program

LOWEST = np.finfo("f").min
NUMBERS = {"half": 0.5, "zero": 0, "lowest": LOWEST, "never": -np.inf, "billion": -1e9, "mild": -3}
CONSTANTS = {name: np.float32(number) for name, number in NUMBERS.items()}
TRANSPOSE = "t = Transpose <perm = [0, 1, 3, 2]> (k)"
PRODUCT = f"{TRANSPOSE} p = MatMul(q, t)"
PLAIN = "w = Softmax(s) y = MatMul(w, v)"
GUARDED = "w = Softmax(s) n = IsNaN(w) g = Where(n, zero, w) y = MatMul(g, v)"


def operands(queries=9, keys=20, leading=(2, 3)):
    k, v = floats(2, *leading, keys, 8)
    return {"q": floats(*leading, queries, 8), "k": k, "v": v}


@pytest.fixture
def unfused(monkeypatch):
    """Lists the fused steps that gave way to their nodes."""
    graphs = []

    class Spy(program.Program):
        def __init__(self, graph, *rest, **keywords):
            if len(graph.outputs) == 1 and not any(value.name for value in graph.inputs):
                graphs.extend(node for node in graph.nodes() if node.op == "Softmax")
            super().__init__(graph, *rest, **keywords)

    monkeypatch.setattr(program, "Program", Spy)
    return graphs


def assert_fuses(body, feed, **keywords):
    kinds = checked_steps(body, feed, **CONSTANTS, **keywords)
    assert kinds.count("opsmith.Attention") == 1
    assert not {"Softmax", "MatMul"} & set(kinds)
    return kinds


@pytest.mark.parametrize(
    "scores",
    [
        f"{TRANSPOSE} s = MatMul(q, t)",
        f"{PRODUCT} s = Div(p, half)",
        f"{PRODUCT} s = Mul(mild, p)",
        f"{PRODUCT} s = Div(p, given)",
        f"{TRANSPOSE} a = Mul(q, half) b = Mul(t, given) s = MatMul(a, b)",
        f"{PRODUCT} c = Cast <to = 1> (p) a = Mul(c, half) s = Add(bias, a)",
        f"{PRODUCT} a = Add(p, bias) s = Add(a, bias)",
        f"{PRODUCT} s = Where(flags, p, never)",
        f"{PRODUCT} a = Where(flags, p, lowest) s = Add(a, bias)",
        f"{PRODUCT} a = Add(p, bias) s = Where(flags, billion, a)",
        f"{PRODUCT} z = Shape(p) e = Expand(flags, z) s = Where(e, lowest, p)",
    ],
)
@pytest.mark.parametrize("ending", [PLAIN, GUARDED])
def test_spellings(scores, ending, unfused):
    feed = operands() | {"given": np.array(1.7, "f"), "bias": floats(3, 1, 20)}
    assert_fuses(f"{scores} {ending}", feed | {"flags": floats(2, 1, 1, 20) > 0}, is_open=True)
    assert not unfused


@pytest.mark.parametrize("leading", [(), (6,), (2, 1, 3)])
def test_ranks_and_a_key_that_comes_transposed(leading, unfused):
    feed = operands(leading=leading)
    feed["k"] = feed["k"].swapaxes(-1, -2).copy()
    body = f"s = MatMul(q, k) w = Softmax <axis = {len(leading) + 1}> (s) y = MatMul(w, v)"
    assert_fuses(body, feed, opset=11)
    assert not unfused


@pytest.mark.parametrize("queries", [2, 40])
@pytest.mark.parametrize("ending", [PLAIN, GUARDED])
@pytest.mark.parametrize("low", ["lowest", "never", "billion"])
@pytest.mark.parametrize("is_blind", [False, True])
def test_rows_that_are_masked(queries, ending, low, is_blind):
    flags = np.tri(queries, 300, 100, dtype=bool)
    flags[1] = not is_blind
    feed = operands(queries, 300) | {"flags": flags}
    assert_fuses(f"{PRODUCT} b = Where(flags, zero, {low}) s = Add(p, b) {ending}", feed)
    assert_fuses(f"{PRODUCT} s = Where(flags, p, {low}) {ending}", feed)


@pytest.mark.parametrize("ending", [PLAIN, GUARDED])
def test_a_query_that_is_not_a_number(ending):
    feed = operands()
    feed["q"][1, 2, 3, 4] = np.nan
    assert_fuses(f"{TRANSPOSE} s = MatMul(q, t) {ending}", feed)


@pytest.mark.parametrize("bias", [np.zeros((9, 40)), np.triu(np.full((9, 40), LOWEST), 5)])
def test_a_constant_bias_is_looked_at_once(bias):
    body = f"{PRODUCT} s = Add(p, bias) {PLAIN}"
    assert assert_fuses(body, operands(keys=40), bias=bias.astype("f")) == ["opsmith.Attention"]


def repeated(name):
    return f"""{name}1 = Concat <axis = 2> ({name}_past, {name}_new)
        {name}2 = Unsqueeze({name}1, axis) {name}3 = Expand({name}2, repeats)
        {name} = Reshape({name}3, merged)"""


@pytest.mark.parametrize(
    ("repeats", "flat", "gives_way"),
    [
        ([1, 1, 3, 1, 1], [-1, 7, 8], False),
        ([1, 1, 3, 1, 1], [-1, 8, 7], True),
        ([3, 1, 1, 1, 1], [-1, 7, 8], True),
    ],
)
def test_repeated_heads_of_a_cache_transposed_through_reshapes(repeats, flat, gives_way, unfused):
    feed = {"q": floats(1, 6, 2, 8), "flat": np.array(flat), "repeats": np.array(repeats)}
    feed |= dict(zip(["k_past", "v_past"], floats(2, 1, 2, 5, 8), strict=True))
    feed |= dict(zip(["k_new", "v_new"], floats(2, 1, 2, 2, 8), strict=True))
    body = f"""{repeated("k")} {repeated("v")} a = Reshape(k, flat)
        b = Transpose <perm = [0, 2, 1]> (a) t = Reshape(b, swapped) s = MatMul(q, t) {PLAIN}"""
    shapes = {"axis": [2], "merged": [1, 6, -1, 8], "swapped": [1, 6, 8, 7]}
    assert "Reshape" not in assert_fuses(body, feed, is_open=True, **shapes)
    assert bool(unfused) == gives_way


@pytest.mark.parametrize(("name", "shape"), [("k", (1, 3, 20, 8)), ("bias", (4, 2, 3, 1, 20))])
def test_broadcasts_that_the_kernel_lacks_run_as_nodes(name, shape, unfused):
    feed = operands() | {"bias": floats(20), name: floats(*shape)}
    assert_fuses(f"{PRODUCT} s = Add(p, bias) {PLAIN}", feed)
    assert unfused


def test_heads_that_do_not_broadcast_are_still_an_error():
    feed = operands(leading=(1, 2)) | {"q": floats(1, 4, 9, 8)}
    content = layer(f"{TRANSPOSE} s = MatMul(q, t) {PLAIN}", feed, is_open=True)
    with pytest.raises(ValueError, match="MatMul"):
        session(content).run(None, feed)


@pytest.mark.parametrize(
    ("ending", "outputs"),
    [
        ("w = Softmax <axis = 2> (p) y = MatMul(w, v)", "y"),
        ("w = Softmax(p) y = MatMul(w, v)", "y, w"),
        (f"s = Where(flags, p, mild) {PLAIN}", "y"),
        (f"s = Div(half, p) {PLAIN}", "y"),
        (f"s = Mul(p, bias) {PLAIN}", "y"),
        ("w = Softmax(p) n = IsNaN(w) g = Where(n, half, w) y = MatMul(g, v)", "y"),
    ],
)
def test_near_misses(ending, outputs):
    feed = operands() | {"flags": floats(20) > 0, "bias": floats(20)}
    kinds = checked_steps(f"{PRODUCT} {ending}", feed, outputs, tolerance=1e-4, **CONSTANTS)
    assert "opsmith.Attention" not in kinds


def test_an_encoder_layer_as_pytorch_exports_it(unfused):
    torch.manual_seed(0)
    encoder = torch.nn.Sequential(torch.nn.TransformerEncoderLayer(16, 2, 24, batch_first=True))
    file, example = io.BytesIO(), (torch.zeros(2, 5, 16),)
    options = {"opset_version": 14, "input_names": ["x"], "dynamic_axes": {"x": {0: "batch"}}}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The older exporter, which needs no further package.
        torch.onnx.export(encoder.eval(), example, file, dynamo=False, **options)
    kinds = steps(assert_matches_onnxruntime(file.getvalue(), {"x": floats(3, 5, 16)}))
    assert (kinds.count("opsmith.Attention"), kinds.count("opsmith.LayerNorm")) == (1, 2)
    assert not unfused
