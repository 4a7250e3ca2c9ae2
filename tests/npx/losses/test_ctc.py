"""`ctc_loss` against PyTorch, against a count of every path, and at its edges."""

import itertools

import numpy as np
import pytest
import reference
from helpers import assert_close, assert_same, normal, planted, refuses
from hypothesis import given
from hypothesis import strategies as st
from numpy import inf, nan

import opsmith
from opsmith import npx, vjp

X = normal(6, 2, 4)


def loss_and_gradient(data, *args, grad=None, **options):
    loss, pullback = vjp(npx.ctc_loss, data, *args, **options)
    return loss, pullback(np.ones_like(loss) if grad is None else grad)[0]


def check_against_pytorch(torch, data, label, steps, lengths, blank_label="first"):
    grad, blank = normal(len(label)), 0 if blank_label == "first" else data.shape[2] - 1
    loss, gradient = loss_and_gradient(
        data, label, steps, lengths, blank_label=blank_label, grad=grad
    )
    x = torch.tensor(data, dtype=torch.float64, requires_grad=True)
    given = x.log_softmax(2), *map(torch.tensor, (label, steps, lengths)), blank, "none"
    want = torch.nn.functional.ctc_loss(*given).detach()
    torch.nn.functional.ctc_loss(*given, zero_infinity=True).backward(torch.tensor(grad).double())
    eps = np.finfo(data.dtype).eps
    assert_close(loss, want, rtol=32 * eps, atol=16 * eps)
    # PyTorch's own logarithms, which are as large as the loss, are rounded at every step.
    drift = 8 * len(data) ** 0.5 * 2.0**-52 * np.max(loss, initial=0, where=loss < inf)
    assert_close(gradient, x.grad, atol=(64 * eps + drift) * abs(grad).max())


@pytest.mark.usefixtures("every_isa")
@given(
    st.integers(1, 40), st.integers(2, 70), st.integers(1, 20), st.booleans(), st.integers(0, 99)
)
def test_against_pytorch(torch, dtype, steps, classes, width, is_last, seed):
    rng = np.random.default_rng(seed)
    label = rng.integers(0, classes - 1, (5, width)) + (not is_last)
    lengths = rng.integers(1, steps + 1, 5), rng.integers(0, width + 1, 5)
    data = normal(steps, 5, classes, dtype=dtype, seed=seed)
    check_against_pytorch(torch, data, label, *lengths, "last" if is_last else "first")


@pytest.mark.usefixtures("every_target")
def test_confident_and_wrong_with_more_paths_than_the_scratch_holds(torch):
    data = normal(1700, 2, 5, dtype="float64") + 30 * np.eye(5)[0]
    label = np.random.default_rng(0).integers(1, 5, (2, 640))
    check_against_pytorch(torch, data, label, [1700, 90], [640, 30])


@pytest.mark.parametrize("label", [[], [1], [2, 2], [1, 2, 1], [1, 1, 1], [1, 1, 1, 2]], ids=str)
def test_against_a_sum_over_every_path(label):
    data = normal(5, 1, 3, dtype="float64")
    chances = reference.softmax(data[:, 0])
    total = sum(
        chances[range(5), path].prod()
        for path in itertools.product(range(3), repeat=5)
        if [each for each, _ in itertools.groupby(path) if each] == label
    )
    assert_close(np.exp(-npx.ctc_loss(data, [label])), [total], rtol=1e-13)


@pytest.mark.parametrize(("blank_label", "padding"), [("first", 0), ("last", -1)])
def test_a_row_ends_at_its_first_padding(blank_label, padding):
    label = np.float32([[1, 2, padding, nan], [padding, 99, 1, 1]])
    want = npx.ctc_loss(X, label, label_lengths=[2.0, 0.0], blank_label=blank_label)
    assert_same(npx.ctc_loss(X, label, blank_label=blank_label), want)
    assert_close(want[1], -npx.log_softmax(X)[:, 1, padding].sum(), rtol=1e-6)


@pytest.mark.usefixtures("every_isa")
def test_what_cannot_be_spelt_gives_inf_and_no_gradient():
    for data, label in [(X, [1, 1, 1, 1]), (planted(X, np.s_[:, 0, 3], -inf), [1, 3, 0, 0])]:
        loss, gradient = loss_and_gradient(data, [label, [2, 1, 0, 0]])
        assert loss[0] == inf
        assert not gradient[:, 0].any()
        assert_same(gradient[:, 1:], loss_and_gradient(X[:, 1:], [[2, 1]])[1])


@pytest.mark.usefixtures("every_isa")
def test_special_values():
    label = [[1, 2], [3, 3]]
    clean = loss_and_gradient(X, label, [4, 6])
    for value in (nan, inf):
        unread = loss_and_gradient(planted(X, (4, 0, 3), value), label, [4, 6])
        assert_same(unread[0], clean[0])
        assert_same(unread[1], clean[1])
        loss, gradient = loss_and_gradient(planted(X, (3, 0, 3), value), label, [4, 6])
        assert_same(loss, planted(clean[0], 0, nan))
        assert np.isnan(gradient[3, 0]).all()
        assert_same(gradient[:, 1], clean[1][:, 1])
    shut, low = (loss_and_gradient(planted(X, (2, 0, 1), value), label) for value in (-inf, -1e4))
    assert_same(shut[1], low[1])


def test_no_steps_and_no_sequences():
    assert_same(npx.ctc_loss(X[:0], [[1], [0]]), np.float32([inf, 0]))
    assert_same(npx.ctc_loss(X, [[1], [0]], [0, 0]), np.float32([inf, 0]))
    assert npx.ctc_loss(X[:, :0], np.zeros((0, 3))).shape == (0,)


@pytest.mark.usefixtures("every_isa")
def test_the_same_bits_on_any_threads_and_in_any_batch():
    data, label = normal(50, 9, 40), np.random.default_rng(0).integers(0, 40, (9, 20))
    alone = [loss_and_gradient(data[:, [at]], label[[at]]) for at in range(9)]
    for threads in (1, 2, 3):
        opsmith.set_num_threads(threads)
        loss, gradient = loss_and_gradient(data, label)
        assert_same(loss, np.hstack([each[0] for each in alone]))
        assert_same(gradient, np.hstack([each[1] for each in alone]))


@pytest.mark.parametrize(
    ("error", "words", "changes"),
    [
        (IndexError, "label holds 4", {"label": [[1], [4]]}),
        (IndexError, "label holds -1", {"label": [[1], [-1]]}),
        (ValueError, "label holds 0.* the blank", {"label": [[1], [0]], "label_lengths": [1, 1]}),
        (ValueError, "label holds 3.* the blank", {"label": [[1], [3]], "blank_label": "last"}),
        (ValueError, "label holds 1.5", {"label": [[1], [1.5]]}),
        (ValueError, "label must have shape", {"label": [1, 2]}),
        (ValueError, "data must have shape", {"data": X[0]}),
        (ValueError, "data_lengths holds 7", {"data_lengths": [6, 7]}),
        (ValueError, "data_lengths must have", {"data_lengths": [6]}),
        (ValueError, "label_lengths holds -1", {"label_lengths": [1, -1]}),
        (ValueError, "label_lengths holds 2", {"label_lengths": [1, 2]}),
        (ValueError, "use_data_lengths", {"use_data_lengths": True}),
        (ValueError, "use_label_lengths", {"data_lengths": [1, 1], "use_label_lengths": True}),
        (ValueError, "blank_label", {"blank_label": "middle"}),
    ],
)
def test_bad_arguments(error, words, changes):
    out = np.zeros(2, "float32")
    refuses(error, words, npx.ctc_loss, **{"data": X, "label": [[1], [2]]} | changes, out=out)
    assert not out.any()
