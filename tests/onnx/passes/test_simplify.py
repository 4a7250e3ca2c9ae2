"""Folding, no-ops, duplicates and shape arithmetic: each fires, and its near misses do not."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from onnx_models import Level, assert_matches_onnxruntime, model, session, steps

from opsmith.onnx._loading import load
from opsmith.onnx._loading.files import Source
from opsmith.onnx._passes.folding import fold
from opsmith.onnx._passes.simplify import simplify

END = 2**63 - 1
NUMBERS = {"zero": 0, "one": 1, "two": 2, "minus": -1, "end": END, "start": -END}
CONSTANTS = {name: np.array([number]) for name, number in NUMBERS.items()}
CONSTANTS |= {"f0": np.float32(0), "f1": np.float32(1), "yes": np.array(True)}
CONSTANTS["w"] = np.arange(16, dtype="f").reshape(4, 4)


def of_x(body, **more):
    text = f"(float[n, m, 4] x) => (y) {{ {body} }}"
    return model(text, **(CONSTANTS | {name: np.array(each) for name, each in more.items()}))


def feeds(*shapes):
    random = np.random.default_rng(0)
    return [{"x": random.standard_normal(shape, "f")} for shape in shapes]


def simplified(content):
    graph, _ = load(Source(content, None))
    simplify(graph)
    return graph


def left(content):
    return [node.op for node in simplified(content).nodes()]


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("a = Identity(x) b = Dropout(a) y = Cast<to=1>(b)", []),
        ("a = CastLike(f1, x) b = Mul(a, x) c = Div(b, f1) y = Pow(c, f1)", []),
        ("s = Shape(x) a = Reshape(x, s) y = Expand(a, s)", []),
        ("a = Slice(x, zero, end, one) y = Concat<axis=0>(a)", []),
        ("p = Concat<axis=0>(zero, zero) y = Pad(x, p, f1, one)", []),
        ("a = Transpose<perm=[1,2,0]>(x) y = Transpose<perm=[2,0,1]>(a)", []),
        ("a = Transpose<perm=[1,2,0]>(x) y = Transpose(a)", ["Transpose"]),
        ("a = Unsqueeze(x, one) y = Squeeze(a, one)", []),
        ("a = Unsqueeze(x, one) y = Unsqueeze(a, minus)", ["Unsqueeze"]),
        ("a = Unsqueeze(x, one) y = ReduceMean<keepdims=0>(a, one)", []),
        ("a = Flatten(x) y = Reshape(a, minus)", ["Reshape"]),
        ("a = Sin(x) y = Where(yes, x, a)", []),
        ("a = MatMul(x, w) s = Shape(a) z = ConstantOfShape(s) y = Add(z, a)", ["MatMul"]),
        ("a = Sin(x) b = Sin(x) y = Add(a, b)", ["Sin", "Add"]),
        ("a = Add(f1, f1) b = Exp(a) y = Mul(x, b)", ["Mul"]),
        # Near misses.
        ("y = Cast<to=11>(x)", ["Cast"]),
        ("y = Div(f1, x)", ["Div"]),
        ("y = Add(x, f0)", ["Add"]),
        ("y = Slice(x, minus, start, one, minus)", ["Slice"]),
        ("y = Slice(x, zero, two, one)", ["Slice"]),
        ("p = Concat<axis=0>(one, minus) y = Pad(x, p, f1, two)", ["Pad"]),
        ("y = ReduceMean(x, one)", ["ReduceMean"]),
        ("a = Elu(x) b = Elu<alpha=2.0>(x) y = Add(a, b)", ["Elu", "Elu", "Add"]),
    ],
)
def test_what_is_left(body, wanted):
    content = of_x(body)
    assert left(content) == wanted
    assert_matches_onnxruntime(content, *feeds((2, 3, 4), (1, 1, 4)))


def test_ones_that_may_broadcast_stay():
    content = of_x("y = Mul(x, ones)", ones=np.ones((3, 4), "f"))
    assert_matches_onnxruntime(content, *feeds((2, 3, 4), (2, 1, 4)))


def test_constants_that_differ_in_the_sign_of_zero_are_not_shared():
    content = of_x("a = Div(x, f0) b = Div(x, n0) y = Equal(a, b)", n0=np.float32(-0.0))
    assert not session(content).run(None, *feeds((1, 1, 4)))[0].any()


def test_random_nodes_are_neither_folded_nor_shared():
    draw = "RandomUniform<shape=[4]>()"
    assert left(of_x(f"a = {draw} b = {draw} y = Sub(a, b)")) == [*["RandomUniform"] * 2, "Sub"]


def test_a_transposed_weight_is_a_view():
    [product] = simplified(of_x("t = Transpose(w) y = MatMul(x, t)")).nodes()
    assert product.constant(1).flags.f_contiguous


def test_dequantising_waits_to_be_asked():
    graph = simplified(of_x("d = DequantizeLinear(q, f1) y = Add(x, d)", q=np.int8([1, 2, 3, 4])))
    assert len(graph.nodes()) == 2
    fold(graph.nodes())
    [addition] = graph.nodes()
    np.testing.assert_array_equal(addition.constant(1), np.float32([1, 2, 3, 4]), strict=True)


@pytest.mark.parametrize(
    "huge",
    [
        "ConstantOfShape(square)",
        "Expand(f1, square)",
        "Tile(w, square)",
        "Pad(w, pads)",
        "Range(f0, far, f1)",
        "Add(row, column)",
    ],
)
def test_a_huge_constant_is_refused_before_it_is_made(huge):
    body = f"row = ConstantOfShape(side) column = Unsqueeze(row, one) h = {huge} y = Add(x, h)"
    content = of_x(body, side=[10**5], square=[10**5] * 2, pads=[10**5] * 4, far=np.float32(1e10))
    with pytest.raises(
        MemoryError, match=rf"node {huge.split('(')[0]} .* constant of [\d,]+ bytes"
    ):
        session(content)


def test_only_the_shape_of_a_huge_constant_may_be_read():
    content = of_x("h = ConstantOfShape(square) y = Size(h)", square=[10**6] * 2)
    assert session(content).run(None, *feeds((1, 1, 4))) == [10**12]


def test_many_large_constants_are_left_for_the_run():
    chain = " ".join(f"a{n + 1} = Add(a{n}, f1)" for n in range(100))
    content = of_x(f"a0 = ConstantOfShape(size) {chain} y = Add(x, a100)", size=[1 << 20, 4])
    assert 80 < left(content).count("Add") < 100


def test_a_costly_product_is_left_for_the_run():
    content = of_x("a = ConstantOfShape(size) y = Conv(a, a)", size=[1, 1, 1000, 1000])
    assert left(content) == ["Conv"]


def test_strings_are_not_folded():
    chain = " ".join(f"a{n + 1} = StringConcat(a{n}, a{n})" for n in range(50))
    content = of_x(f"{chain} y = Identity(a50)", a0=np.array(["text"], object))
    assert left(content) == ["StringConcat"] * 50


def test_a_constant_that_fails_does_so_in_the_run():
    loaded = session(of_x("a = Gather(w, far) y = Add(x, a)", far=9))
    with pytest.raises(IndexError, match="node Gather"):
        loaded.run(None, *feeds((1, 1, 4)))


def test_a_target_becomes_constant():
    body = "a = Sin(x) s = Shape<end=2>(a) t = Concat<axis=0>(s, minus, two) y = Reshape(a, t)"
    _, reshape = simplified(of_x(body)).nodes()
    assert reshape.constant(1).tolist() == [0, 0, 2, 2]
    assert_matches_onnxruntime(of_x(body), *feeds((2, 3, 4)))


def test_a_size_of_zero_in_a_target_still_copies():
    text = """(float[n, m] x, float[k] like) => (y) {
        s = Shape(like) t = Concat<axis=0>(s, minus) a = Reshape(x, t) y = Shape(a) }"""
    given = [{"x": np.ones((2, 6), "f"), "like": np.ones(k, "f")} for k in (3, 0, 1)]
    assert_matches_onnxruntime(model(text, **CONSTANTS), *given)


def test_equal_names_prove_nothing():
    text = "(float[n] x, float[n] z) => (y) { s = Shape(z) y = Expand(x, s) }"
    assert_matches_onnxruntime(model(text), {"x": np.ones(1, "f"), "z": np.ones(3, "f")})


def test_an_inner_shape_is_read_from_the_input():
    body = "p = MaxPool<kernel_shape=[2], strides=[2]>(t) s = Shape(p) y = Mul(s, two)"
    content = of_x(f"t = Transpose(x) {body}")
    graph = simplified(content)
    [sizes] = graph.nodes()
    assert sizes.inputs == graph.inputs
    assert_matches_onnxruntime(content, *feeds((7, 3, 4), (2, 1, 4)))


POSITIONS = """s = Shape<start=1, end=2>(x) n = Squeeze(s) f = Cast<to=1>(n)
    r = Range(f0, f, f1) e = Sin(r) p = Unsqueeze(e, one)"""


def test_what_depends_on_shapes_is_one_step_that_remembers():
    content = of_x(f"{POSITIONS} y = Concat<axis=0>(p, p)")
    loaded = assert_matches_onnxruntime(content, *feeds(*[(1, m % 11, 4) for m in range(25)]))
    assert steps(loaded) == ["opsmith.FromShapes"]
    [x] = feeds((1, 2000, 4))
    assert loaded._program(x["x"])[0] is loaded._program(x["x"])[0]
    loaded.run(None, x)[0][:] = 7
    assert loaded.run(None, x)[0][0] == 0


def test_a_shape_that_depends_on_data_has_a_step_of_its_own():
    content = of_x(f"""{POSITIONS} t = Greater(x, f0) k = NonZero(t) z = Shape(k)
        o = ConstantOfShape<value=float[1] {{2}}>(z) h = ReduceSum(p) y = Mul(o, h)""")
    same_count = [{"x": np.eye(m, 4, dtype="f")[None]} for m in (4, 5, 4)]
    loaded = assert_matches_onnxruntime(content, *feeds(*[(1, 3, 4)] * 3), *same_count)
    assert steps(loaded).count("opsmith.FromShapes") == 2


def test_threads_share_what_is_remembered():
    loaded = session(of_x(f"{POSITIONS} y = Add(x, p)"))
    given = feeds(*[(1, m % 13, 4) for m in range(400)])
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda feed: loaded.run(None, feed)[0], given))
    for feed, got in zip(given, results, strict=True):
        positions = np.sin(np.arange(feed["x"].shape[1], dtype="f"))[:, None]
        np.testing.assert_allclose(got, feed["x"] + positions, atol=1e-6)


def test_what_is_remembered_is_bounded():
    loaded = session(of_x("s = Shape(x) o = ConstantOfShape(s) y = Concat<axis=0>(o, x)"))
    tracemalloc.start()
    try:
        for length in range(20):
            loaded.run(None, {"x": np.zeros((1, 600_000 + length, 4), "f")})
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert 8 << 20 < held < 33 << 20


def test_the_basic_level_only_simplifies():
    content = of_x("a = Identity(x) b = Sin(a) y = Cos(b)")
    assert steps(session(content, Level.ORT_ENABLE_BASIC)) == ["Sin", "Cos"]
