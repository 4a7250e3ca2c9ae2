import itertools

import numpy as np
import pytest
from helpers import assert_same, normal
from onnx_models import Level, model, session

X = normal(2, 3)
ADD = model("(float[n, 3] x, int64 k) => (y) { c = Cast<to = 1>(k)  y = Add(x, c) }")
ONE = np.array(1)


@pytest.mark.parametrize(
    ("feed", "complaint"),
    [
        ({"x": X}, "missing the input 'k'"),
        ({"X": X, "k": ONE}, "no input 'X', and the feed is missing the input 'x'"),
        ({"x": X, "k": ONE, "z": X}, "no input 'z'; its inputs are 'x', 'k'"),
        ({"x": np.float64(X), "k": ONE}, "input 'x' must have the dtype float32.*got float64"),
        ({"x": X, "k": np.int32(1)}, "input 'k' must have the dtype int64.*got int32"),
        ({"x": X[0], "k": ONE}, r"input 'x' must have rank 2.*got the shape \(3,\)"),
        ({"x": X.T, "k": ONE}, "input 'x' must have size 3 on axis 1"),
        ({"x": X, "k": 1.5}, "input 'k' holds numbers that its dtype, int64, cannot"),
        ({"x": None, "k": ONE}, "input 'x' must be a tensor.*got None"),
        ({"x": [["1", "2", "3"]], "k": ONE}, "input 'x' must have the dtype float32"),
        ({"x": [[1], [2, 3]], "k": ONE}, "input 'x' is not an array"),
        ({"x": np.ma.array(X), "k": ONE}, "input 'x' is a masked array"),
        ([X, ONE], "input_feed must be a dict"),
    ],
)
def test_a_bad_feed_is_named_and_leaves_the_session_usable(feed, complaint):
    made = session(ADD)
    for _ in range(2):
        with pytest.raises((TypeError, ValueError), match=complaint):
            made.run(None, feed)
        assert_same(made.run(None, {"x": X, "k": ONE})[0], X + 1)


def test_any_layout_lists_and_numbers():
    unaligned = np.frombuffer(b"\0" + X.tobytes(), "f", offset=1).reshape(X.shape)
    strided = np.repeat(X, 2, 1)[:, ::2]
    made = session(ADD)
    for x in [X, unaligned, strided, X.astype(">f4"), np.asfortranarray(X), X.tolist(), list(X)]:
        for k in [ONE, 1, np.int64(1), np.array(1, np.longlong)]:
            assert_same(made.run(None, {"x": x, "k": k})[0], X + 1)
    assert X.flags.writeable


def test_strings_sequences_and_optionals():
    made = session(model("(string[n] t, seq(float[n]) s, optional(float[2]) o) => (t, s, o) {}"))
    for text in [["a", "é"], np.array(["a", "é"]), np.array([b"a", "é".encode()])]:
        t, s, o = made.run(None, {"t": text, "s": [X, X[0]]})
        assert_same(t, np.array(["a", "é"], object))
        assert [each.tolist() for each in s] == [X.tolist(), X[0].tolist()]
        assert not np.shares_memory(s[0], X)
        assert o is None
    assert_same(made.run(["o"], {"t": [], "s": [], "o": [1, 2]})[0], np.float32([1, 2]))
    for name, bad, complaint in [
        ("t", np.array(["a", 1], object), "input 't' must hold strings"),
        ("s", X, "input 's' must be a list"),
        ("s", [X, ONE], "item 1 of input 's' must have the dtype float32"),
        ("o", X[0], "input 'o' must have size 2"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            made.run(None, {"t": [], "s": [], name: bad})


def test_outputs_by_name():
    made = session(model("(float[2, 3] x) => (a, b) { a = Neg(x)  b = Abs(x) }"))
    assert_same(made.run(("b", "a", "b"), {"x": X}), [abs(X), -X, abs(X)])
    assert_same(made.run([], {"x": X}), [-X, abs(X)])
    with pytest.raises(ValueError, match="no output 'c'; its outputs are 'a', 'b'"):
        made.run(["c"], {"x": X})
    with pytest.raises(TypeError, match="output_names must be None or a list"):
        made.run("a", {"x": X})


@pytest.mark.parametrize("level", [Level.ORT_DISABLE_ALL, Level.ORT_ENABLE_ALL])
@pytest.mark.parametrize("size", [2, 100])
def test_results_are_the_callers(size, level):
    text = """(float[n, n] x) => (x, w, same, a, twin, flat, turned, row, folded, total) {
        same = Identity(x)
        a = Neg(x)
        twin = Identity(a)
        flat = Flatten<axis = 0>(a)
        turned = Transpose(a)
        b = Exp(x)
        row = Slice(b, start, end)
        folded = Neg(w)
        total = ReduceSum<keepdims = 0>(x) }"""
    x, w = normal(size, size), normal(size, size, seed=1)
    made = session(model(text, w=w, start=[0], end=[size // 4 + 1]), level)
    results = made.run(None, {"x": x})
    before = [each.copy() for each in results]
    assert not any(np.shares_memory(*pair) for pair in itertools.combinations([x, *results], 2))
    for each in results:
        assert type(each) is np.ndarray
        assert each.flags.c_contiguous
        assert each.base is None or each.base.nbytes <= 2 * each.nbytes
        each[...] = 7
    for got, want in zip(made.run(None, {"x": x}), before, strict=True):
        assert_same(got, want)
    assert all((each == 7).all() for each in results)


def test_an_initializer_that_is_an_input_can_be_fed():
    text = "(float[2, 3] x, float[n] w, float[1] k) => (y) { v = Mul(w, k)  y = Add(x, v) }"
    made = session(model(text, w=np.float32([1, 2, 3]), k=np.float32([2])))
    assert [each.name for each in made.get_inputs()] == ["x"]
    assert [each.name for each in made.get_overridable_initializers()] == ["w", "k"]
    for feed in [{}, {"w": [5]}, {"k": [3]}, {"w": [5], "k": [3]}, {"w": [6]}, {}]:
        want = X + np.float32(feed.get("w", [1, 2, 3])) * np.float32(feed.get("k", [2]))
        assert_same(made.run(None, {"x": X, **feed})[0], want)
    with pytest.raises(ValueError, match="input 'k' must have size 1"):
        made.run(None, {"x": X, "k": [1, 2]})
