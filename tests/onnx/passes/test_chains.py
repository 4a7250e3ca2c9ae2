"""The `chains` pass and its native function, against the separate nodes, which run on NumPy."""

import numpy as np
import pytest
from helpers import normal
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx_models import Level, assert_matches_onnxruntime, model, session, steps

from opsmith.ffi import get_function
from opsmith.onnx._nodes.chains import OPERATIONS

CHAIN = "opsmith.Chain"
SPECIAL = np.array([0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 3e38, -3e38, 1e-30], "f")
NUMBERS = {"two": np.float32(2), "three": np.float32(3), "low": np.float32(-0.5)}

# These round just as NumPy does, so any chain of them gives the same bits.
EXACT = [
    *(f"{{y}} = {op}({{a}}, {{b}})" for op in ("Add", "Sub", "Mul", "Div", "Max", "Min")),
    *(f"{{y}} = {op}({{a}})" for op in ("Abs", "Neg", "Sqrt", "Relu", "Reciprocal")),
    "{y} = Sum({a}, {b}, {c})",
    "{y} = Mean({a}, {b}, {c})",
    "{y} = Mul({a}, three)",
    "{y} = PRelu({a}, low)",
    "{y} = Pow({a}, two)",
    "{y} = Clip({a}, low, two)",
    "{y} = Clip({a}, , two)",
    "{y} = HardSigmoid({a})",
    "{y} = ThresholdedRelu({a})",
    "{y} = Where(mask, {a}, {b})",
    "{y}p = Mul({a}, {b}) {y} = Add({c}, {y}p)",
    "{y}p = Cast<to=1>(mask) {y} = Mul({a}, {y}p)",
    "{y}p = IsNaN({a}) {y} = Where({y}p, {b}, {a})",
    "{y}p = Equal({a}, {b}) {y}q = Not({y}p) {y} = Where({y}q, {c}, low)",
    "{y}p = Less({a}, {b}) {y}q = And({y}p, mask) {y} = Where({y}q, {c}, {a})",
    "{y}p = Greater({a}, {b}) {y}q = Xor({y}p, mask) {y} = Where({y}q, {c}, {a})",
    "{y}p = GreaterOrEqual({a}, {b}) {y}q = Or({y}p, mask) {y} = Where({y}q, {c}, {a})",
]
CURVES = [
    *("Erf", "Exp", "Log", "Sigmoid", "Tanh", "Softplus", "Softsign", "Mish", "HardSwish"),
    *("Gelu", 'Gelu<approximate="tanh">', "Elu<alpha=0.5>", "Selu", "LeakyRelu", "Celu<alpha=2.0>"),
    *("Swish", "Swish<alpha=1.5>", "com.microsoft.QuickGelu", "com.microsoft.FastGelu"),
]


def declared(feed):
    types = {name: "bool" if x.dtype == bool else "float" for name, x in feed.items()}
    shapes = {name: str(list(x.shape)) if x.ndim else "" for name, x in feed.items()}
    return ", ".join(f"{types[name]}{shapes[name]} {name}" for name in feed)


def built(feed, body, outputs="y"):
    return model(f"({declared(feed)}) => ({outputs}) {{ {body} }}", 24, **NUMBERS)


def laid_out(rng, shape, dtype):
    """Random values, with the axes in any order, and each perhaps sliced, reversed or repeated."""
    order = rng.permutation(len(shape)) if rng.random() < 0.5 else np.arange(len(shape))
    strides = rng.choice([1, 2, -1], len(shape), p=[0.8, 0.1, 0.1])
    sizes = [1 if rng.random() < 0.08 else shape[axis] for axis in order]
    room = [
        size * abs(step) + (rng.random() < 0.2) for size, step in zip(sizes, strides, strict=True)
    ]
    values = np.where(rng.random(room) < 0.05, rng.choice(SPECIAL, room), rng.normal(size=room))
    values = np.asarray(values > 0 if dtype is bool else values, dtype)
    values = values[(*(slice(None, None, step) for step in strides), ...)]
    values = values[(*map(slice, sizes), ...)]
    return np.broadcast_to(values.transpose(np.argsort(order)), shape)


def both_ways(content, feed):
    return session(content).run(None, feed), session(content, Level.ORT_DISABLE_ALL).run(None, feed)


@settings(max_examples=60)
@given(seed=st.integers(0, 2**32))
def test_random_chains_equal_the_separate_nodes(every_target, seed):
    rng = np.random.default_rng(seed)
    shape = list(rng.choice([1, 2, 3, 8, 17, 24, 70, 1700], rng.integers(0, 6)))
    while np.prod(shape) > 100_000:
        shape[rng.integers(len(shape))] = 3
    feed = {}
    for name in ("x0", "x1", "x2", "mask"):
        sizes = [int(size) for size in shape]
        if rng.random() < 0.6:
            sizes = [size if rng.random() < 0.5 else 1 for size in sizes][rng.integers(2) :]
        feed[name] = laid_out(rng, sizes, bool if name == "mask" else "f")
    names, lines = ["x0", "x1", "x2"], []
    for index in range(rng.integers(1, 12)):
        a, b, c = names[-1], *rng.choice(names, 2)
        a = a if rng.random() < 0.7 else rng.choice(names)
        lines.append(rng.choice(EXACT).format(y=f"v{index}", a=a, b=b, c=c))
        names.append(f"v{index}")
    outputs = ", ".join(sorted({names[-1], *rng.choice(names[3:], 2)}))
    # The sign of a zero from Max or Min is anyone's choice, and division would show it.
    text = " ".join(lines)
    if any(op in text for op in ("Max", "Min", "Clip", "HardSigmoid")):
        text = text.replace("Div", "Sub").replace("Reciprocal", "Neg")
    for got, want in zip(*both_ways(built(feed, text, outputs), feed), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)


@pytest.mark.parametrize("curve", CURVES)
def test_curves_equal_the_separate_nodes(every_isa, curve):
    feed = {"x": np.concatenate([np.linspace(-110, 110, 2001, dtype="f"), normal(99), SPECIAL])}
    feed["x"] = feed["x"].astype("f")
    content = built(feed, f"t = {curve}(x) y = Neg(t)")
    assert steps(content) == [CHAIN]
    (got,), (want,) = both_ways(content, feed)
    np.testing.assert_allclose(
        got, want, rtol=1e-6, atol=1e-44 if curve == "Exp" else np.finfo("f").tiny
    )


def test_a_block_of_a_network_is_one_step():
    feed = {"x": normal(2, 24, 9, 9), "scale": normal(2, 24, 1, 1), "bias": normal(24, 1, 1)}
    feed = {name: x.astype("f") for name, x in feed.items()}
    body = "s = Sigmoid(scale) t = Mul(x, s) u = Add(t, bias) v = Tanh(u) y = Add(v, t)"
    assert steps(assert_matches_onnxruntime(built(feed, body), feed)) == [CHAIN]


def test_a_value_that_is_read_later_is_a_second_result():
    feed = {"x": normal(5, 7).astype("f").T}
    content = built(feed, "t = Add(x, two) y = Tanh(t)", "y, t")
    assert steps(assert_matches_onnxruntime(content, feed)) == [CHAIN]


def test_a_chain_never_reaches_around_another_node():
    feed = {"x": normal(5, 7).astype("f")}
    content = built(feed, "t = Add(x, two) u = Sin(t) y = Mul(t, u)")
    assert steps(assert_matches_onnxruntime(content, feed)) == [CHAIN, "Sin", CHAIN]


def test_long_chains_and_many_operands_are_cut():
    feed = {f"x{i}": normal(40, seed=i).astype("f") for i in range(20)}
    names = ["x0", *(f"t{i}" for i in range(1, 150)), "y"]
    body = " ".join(
        f"{names[i + 1]} = Sub({names[i]}, {f'x{i}' if 0 < i < 20 else 'low'})" for i in range(150)
    )
    assert set(steps(assert_matches_onnxruntime(built(feed, body), feed))) == {CHAIN}


@pytest.mark.parametrize("dtype", ["double", "int32"])
def test_other_dtypes_stay_separate(dtype):
    content = model(f"({dtype}[3] x) => (y) {{ t = Add(x, x) y = Mul(t, x) }}")
    assert steps(content) == ["Add", "Mul"]


def test_a_constant_of_one_element_still_adds_axes():
    content = model("(float[3] x) => (y) { y = Add(x, c) }", c=np.ones((1, 1, 1), "f"))
    assert_matches_onnxruntime(content, {"x": np.ones(3, "f")})


def test_empty_and_mismatched_shapes():
    made = session(
        model('(float[m, 3] a, float[n, 1] b) => (y) { t = Exp(b) ["sum"] y = Add(a, t) }')
    )
    a, b = np.ones((4, 3), "f"), np.ones((2, 1), "f")
    assert made.run(None, {"a": a[:0], "b": b[:1]})[0].shape == (0, 3)
    with pytest.raises(ValueError, match=r"Add 'sum'.*cannot be broadcast"):
        made.run(None, {"a": a, "b": b})


def program(*rows):
    table = [[OPERATIONS.index(name), *fields, *[0] * (4 - len(fields))] for name, *fields in rows]
    return np.array(table, "int32")


PRODUCT = program(("operand", 0), ("operand", 1), ("multiply", 0, 1, 0, 1))


def test_the_result_has_the_largest_operands_memory_order():
    chain = get_function("runtime.chain")
    image, scale = normal(1, 5, 6, 8).astype("f"), normal(1, 8, 1, 1).astype("f")
    last = image.transpose(0, 3, 1, 2)
    for operands in ((scale, last), (np.broadcast_to(scale, last.shape), last), (last, scale)):
        stored, axes = chain(PRODUCT, None, *operands)
        np.testing.assert_array_equal(stored, image * scale.ravel())
        assert axes.tolist() == [0, 3, 1, 2]
    odd_scale = scale.reshape(1, 1, 1, 8).transpose(0, 3, 1, 2)
    np.testing.assert_array_equal(chain(PRODUCT, None, odd_scale, last.copy()), last * scale)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (PRODUCT[:2], "from 1 to 7 results"),
        (PRODUCT[:, :4], "5 columns"),
        (np.tile(PRODUCT, (22, 1)), "at most 64 rows"),
        (PRODUCT - 1, "no operation"),
        (PRODUCT + len(OPERATIONS), "no operation"),
        (program(("operand", 2), ("exp", 0, 0, 0, 1)), "reads operand 2"),
        (program(("operand", 0), ("add", 0, 1, 0, 1)), "earlier rows"),
        (program(("operand", 0), ("where", 0, 0, -1, 1)), "earlier rows"),
        (program(("operand", 0, 0, 0, 1)), "must compute something"),
    ],
)
def test_bad_programs_are_refused(table, message):
    with pytest.raises(ValueError, match=message):
        get_function("runtime.chain")(table, None, np.ones(3, "f"), np.ones(3, "f"))
