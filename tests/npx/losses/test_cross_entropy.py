"""`softmax_cross_entropy` against PyTorch, and at its edges."""

import numpy as np
import pytest
from helpers import LENGTHS, assert_close, assert_same, check, normal, refuses
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf, nan

from opsmith import npx, vjp

REDUCTIONS = ["sum", "mean", "none"]
loss_of = npx.softmax_cross_entropy


@pytest.mark.usefixtures("every_target")
@given(
    st.sampled_from([1, 3, 70, 700]),
    st.sampled_from([*LENGTHS, 1000]),
    st.sampled_from(REDUCTIONS),
    st.sampled_from([None, -100, 0]),
)
def test_against_pytorch(torch, dtype, rows, classes, reduction, ignored):
    data, rng = normal(rows, classes, dtype=dtype), np.random.default_rng(rows)
    label = rng.integers(classes, size=rows)
    if ignored is not None:
        label[rng.random(rows) < 0.3] = ignored
    loss, pullback = vjp(loss_of, data, label, reduction=reduction, ignore_index=ignored)
    grad = normal(*loss.shape, dtype=dtype)
    x = torch.tensor(data, dtype=torch.float64, requires_grad=True)
    want = torch.nn.functional.cross_entropy(
        x, torch.tensor(label), reduction=reduction, ignore_index=-1 if ignored is None else ignored
    )
    want.backward(torch.tensor(grad).double())
    eps = np.finfo(dtype).eps
    assert loss.dtype == dtype
    assert_close(loss, want.detach(), rtol=16 * eps, atol=16 * eps)
    assert_close(pullback(grad)[0], x.grad, atol=16 * eps * x.grad.abs().max().item())


@pytest.mark.usefixtures("every_isa")
def test_large_and_special_scores():
    data = np.float32([[3e8, 3e8], [0, -200], [0, -30], [-inf, 0], [0, -inf], [inf, 0], [0, nan]])
    got = loss_of(data, [0, 1, 0, 0, 0, 0, 0], reduction="none")
    assert_close(got, [np.log(2), 200, np.exp(-30), inf, 0, nan, nan], rtol=1e-5)


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_an_ignored_row_may_hold_anything(reduction):
    data = np.array([[nan, inf], [0, 0]])
    loss, pullback = vjp(loss_of, data, [7, 1], reduction=reduction, ignore_index=7)
    assert_close(loss.sum(), np.log(2), rtol=1e-15)
    assert_same(pullback(np.ones_like(loss))[0], np.array([[0, 0], [0.5, -0.5]]))


def test_no_row_that_counts():
    for data, label in [(normal(0, 3), np.zeros(0, int)), (normal(2, 3), [1, 1])]:
        assert_same(loss_of(data, label, ignore_index=1), np.float32(0))
        loss, pullback = vjp(loss_of, data, label, reduction="mean", ignore_index=1)
        assert np.isnan(loss)
        assert_same(pullback(1.0)[0], np.zeros_like(data))


@pytest.mark.usefixtures("every_target")
def test_long_sums_and_long_rows():
    ones = np.zeros((2**20, 2), "float32")
    assert_close(loss_of(ones, np.ones(2**20, "uint8"), reduction="mean"), np.log(2), rtol=2e-7)
    assert_close(loss_of(np.zeros((2, 2**21)), [0, 2**21 - 1]), 42 * np.log(2), rtol=1e-14)


def test_one_row_and_float_labels():
    check(loss_of, normal(5), label=3, reduction="none")
    check(loss_of, normal(2, 5), label=np.float32([4, 0]))


@pytest.mark.parametrize(
    ("error", "words", "changes"),
    [
        (IndexError, "label holds 3", {"label": [0, 3]}),
        (IndexError, "label holds -100", {"label": [0, -100]}),
        (IndexError, "label holds 4294967296", {"label": [0, 2**32]}),
        (ValueError, "label holds 0.5", {"label": [0, 0.5]}),
        (ValueError, "label holds nan", {"label": [0, nan]}),
        (ValueError, "label", {"label": np.uint64([0, 2**64 - 1]), "ignore_index": -1}),
        (ValueError, "label must hold a class for each row", {"label": np.eye(2, 3)}),
        (ValueError, "data", {"data": normal(2, 0)}),
        (ValueError, "data", {"data": 1.0}),
        (ValueError, "reduction", {"reduction": "max"}),
        (TypeError, "ignore_index", {"ignore_index": 1.5}),
    ],
)
def test_bad_arguments(error, words, changes):
    refuses(error, words, loss_of, **{"data": normal(2, 3), "label": [0, 1]} | changes)
