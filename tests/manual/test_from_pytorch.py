"""Each translation and each difference in docs/from-pytorch.md, against PyTorch."""

import ast
import re

import numpy as np
import pytest
from helpers import assert_close, assert_same, normal, positive
from pages import read

from opsmith import npx

PAGE = read("docs/from-pytorch.md")
ROWS = re.findall(r"^\| `([^`]+)` \| `([^`]*npx\.[^`]+)` \|", PAGE, re.MULTILINE)
WEIGHT_SHAPES = {
    "fully_connected": (4, 6),
    "convolution": (4, 2, 3, 3),
    "deconvolution": (4, 4, 3, 3),
    "embedding": (4, 5),
}
each_row = pytest.mark.parametrize(("theirs", "ours"), ROWS, ids=[row[0] for row in ROWS])


def operands(ours):
    """Return new arrays under the page's names, in the shapes that this call needs."""
    operator = re.search(r"npx\.(\w+)", ours)[1]
    channels = 6 if operator in ("layer_norm", "rms_norm") else 4
    shapes = dict.fromkeys("xqkv", (8, 4, 6, 6))
    shapes |= {"w": WEIGHT_SHAPES.get(operator, (1,)), "b": (4,), "mean": (4,)}
    shapes |= {"gamma": (channels,), "beta": (channels,)}
    gates = 3 * (4 if "lstm" in ours else 3 if "gru" in ours else 1)
    shapes |= {"frames": (8, 2, 5), "h": (1, 2, 3), "c": (1, 2, 3), "logits": (4, 5)}
    shapes |= {"wi": (gates, 5), "wh": (gates, 3), "bi": (gates,), "bh": (gates,)}
    arrays = {
        name: normal(*shape, dtype="float64", seed=seed)
        for seed, (name, shape) in enumerate(shapes.items())
    }
    return arrays | {
        "var": positive(4, dtype="float64"),
        "labels": np.array([0, 4, 2, 2]),
        "targets": np.array([[1, 2, 2], [4, 0, 0]]),
        "steps": np.array([8, 5]),
        "lengths": np.array([3, 1]),
        "index": np.random.default_rng(0).integers(0, 4, (8, 6, 6)),
        "mask": np.eye(6, dtype=bool)[None, None] | np.eye(6, k=2, dtype=bool),
    }


def observe(expression, names):
    """Return what a call gives, and the running mean after it."""
    result = eval(expression, names)
    arrays = [np.asarray(each) for each in (result if isinstance(result, tuple) else [result])]
    if "dropout" in expression:
        # The draws differ, so compare the scale, and whether channels are dropped whole.
        kept = arrays[0] != 0
        scale = (arrays[0] / np.asarray(names["x"])).max()
        arrays = [np.array(scale), np.array_equal(kept.all((2, 3)), kept.any((2, 3)))]
    return [np.asarray(each) for each in (*arrays, names["mean"])]


def run_ours(ours, changed=None):
    npx.seed(0)
    return observe(changed or ours, operands(ours) | {"np": np, "npx": npx})


def run_theirs(torch, theirs, ours):
    torch.manual_seed(0)
    tensors = {name: torch.from_numpy(array) for name, array in operands(ours).items()}
    return observe(theirs, tensors | {"torch": torch, "F": torch.nn.functional})


def agree(got, want):
    kinds = [[(array.shape, array.dtype) for array in side] for side in (got, want)]
    pairs = zip(got, want, strict=False)
    return kinds[0] == kinds[1] and all(np.allclose(*pair, 1e-10, 1e-12) for pair in pairs)


def without_each_keyword(expression):
    tree = ast.parse(expression)
    for call in [node for node in ast.walk(tree) if isinstance(node, ast.Call)]:
        keywords = call.keywords
        for keyword in keywords:
            call.keywords = [other for other in keywords if other is not keyword]
            yield keyword.arg, ast.unparse(tree)
        call.keywords = keywords


def test_no_row_is_overlooked():
    assert len(ROWS) == PAGE.count("\n| `")


@each_row
def test_both_sides_agree(torch, theirs, ours):
    assert agree(run_ours(ours), run_theirs(torch, theirs, ours))


@each_row
def test_no_keyword_can_be_left_to_its_default(ours, theirs):
    want = run_ours(ours)
    for keyword, shorter in without_each_keyword(ours):
        # `mode="raise"` shows only on a bad index, which has its own test.
        if keyword != "mode" or 'mode="raise"' not in ours:
            try:
                got = run_ours(ours, shorter)
            except (TypeError, ValueError):
                continue
            assert not agree(got, want), f"{theirs} needs no {keyword}"


def test_a_bad_index_raises_only_on_request(torch):
    table, index = normal(3, 2), np.array([3])
    with pytest.raises(IndexError):
        torch.embedding(torch.tensor(table), torch.tensor(index))
    with pytest.raises(IndexError):
        npx.embedding(index, table, mode="raise")
    with pytest.raises(IndexError):
        npx.pick(table[:1], index, mode="raise")
    assert_same(npx.embedding(index, table), table[2:])
    assert_same(npx.pick(table[:1], index), table[0, 1:])
    with pytest.raises(RuntimeError):
        torch.nn.functional.one_hot(torch.tensor(index), 3)
    assert_same(npx.one_hot(index, 3), np.zeros((1, 3), np.float32))


def test_adj_must_be_less_than_the_stride_or_the_dilation(torch):
    x, w = normal(1, 1, 4), normal(1, 1, 2)
    options = {"dilation": 2, "output_padding": 1}
    y = torch.nn.functional.conv_transpose1d(torch.tensor(x), torch.tensor(w), **options)
    np.testing.assert_allclose(npx.deconvolution(x, w, dilate=2, adj=1), y.numpy(), atol=1e-6)
    with pytest.raises(ValueError, match="adj"):
        npx.deconvolution(x, w, dilate=2, adj=2)


def test_default_momenta_agree_but_the_running_variance_is_biased(torch):
    x = normal(5, 1, dtype="float64")
    ours, theirs = [np.zeros(1), np.zeros(1)], list(torch.zeros(2, 1, dtype=torch.float64))
    npx.batch_norm(x, [1], [0], *ours, training=True)
    torch.nn.functional.batch_norm(torch.tensor(x), *theirs, training=True)
    assert_close(ours[0], theirs[0].numpy(), rtol=1e-12)
    assert_close(ours[1], 0.1 * x.var(0), rtol=1e-12)
    assert_close(theirs[1].numpy(), 0.1 * x.var(0, ddof=1), rtol=1e-12)


@pytest.mark.parametrize(("pool_type", "last"), [("avg", 0), ("max", np.finfo("float32").min)])
def test_a_window_that_misses_the_data_is_kept(torch, pool_type, last):
    x = normal(1, 1, 5)
    pool = getattr(torch.nn.functional, f"{pool_type}_pool1d")
    theirs = pool(torch.tensor(x), 2, 2, 1, ceil_mode=True).numpy()
    ours = npx.pooling(x, 2, 2, 1, pool_type, "full")
    assert_close(ours, np.append(theirs, [[[last]]], axis=2), rtol=1e-6)


def test_a_fully_masked_row(torch):
    assert torch.ones(2).masked_fill(torch.tensor(True), -torch.inf).softmax(0).isnan().all()
    assert_same(npx.masked_softmax([1.0, 1.0], [False, False]), np.zeros(2))


def test_causal_attention_is_aligned_at_the_end(torch):
    query, key, value = np.zeros((1, 1, 1)), np.zeros((1, 2, 1)), np.array([[[1.0], [3.0]]])
    tensors = map(torch.tensor, (query, key, value))
    assert torch.nn.functional.scaled_dot_product_attention(*tensors, is_causal=True).item() == 1
    assert npx.attention(query, key, value, causal=True).item() == 2


def test_nan_is_last(torch):
    x = [1.0, np.nan, 2.0]
    assert torch.argsort(torch.tensor(x), descending=True).tolist() == [1, 2, 0]
    assert torch.topk(torch.tensor(x), 3).indices.tolist() == [1, 2, 0]
    assert npx.argsort(x, descending=True).tolist() == npx.topk(x, k=3).tolist() == [2, 0, 1]


@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_mixed_dtypes_are_promoted(torch, dtype):
    x, w = np.ones((1, 2), dtype), np.ones((1, 2))
    with pytest.raises(RuntimeError, match="dtype"):
        torch.nn.functional.linear(torch.tensor(x), torch.tensor(w))
    assert_same(npx.fully_connected(x, w), np.array([[2.0]]))
