"""Arrays past 2^31 elements, where a 32-bit counter or offset would wrap.

Inputs are untouched zeros, which take no memory, with real values in the last rows. Each result
takes up to 9 GB.
"""

import numpy as np
import pytest
import reference
from helpers import assert_close, assert_right, assert_same, normal, positive

from opsmith import npx

pytestmark = pytest.mark.huge

SIDE = 46341  # The smallest whose square passes 2^31.
ROWS = 4


def mostly_zeros(*shape):
    x = np.zeros(shape, "float32")
    x[-ROWS:] = normal(ROWS, *shape[1:])
    return x


def check_ends(op, x, *args, **options):
    """Check the first and last rows of an operator that treats each row alone."""
    y = op(x, *args, **options)
    for rows in (np.s_[:ROWS], np.s_[-ROWS:]):
        assert_right(y[rows], op.__name__, [x[rows], *args], options)


@pytest.mark.parametrize("op", [npx.softmax, npx.log_softmax, npx.activation])
def test_rows(op):
    check_ends(op, mostly_zeros(SIDE, SIDE))


def test_softmax_of_columns():
    x = mostly_zeros(SIDE, SIDE)
    assert_right(npx.softmax(x, 0)[:, -ROWS:], "softmax", [x[:, -ROWS:]], {"axis": 0})


def test_batch_norm():
    check_ends(npx.batch_norm, mostly_zeros(SIDE, SIDE), *positive(4, SIDE))


def test_batch_norm_counts_past_int32():
    x = mostly_zeros(SIDE, 1, SIDE)
    x[-ROWS:] += 1
    gamma, beta, mean, var = np.ones((4, 1), "float32")
    npx.batch_norm(x, gamma, beta, mean, var, momentum=0, training=True)
    tail = x[-ROWS:].astype("float64")
    want = tail.sum() / x.size
    assert_close(mean, [want], rtol=1e-5)
    assert_close(var, [(tail**2).sum() / x.size - want**2], rtol=1e-5)


def test_pick():
    x = mostly_zeros(SIDE, SIDE)
    assert_same(npx.pick(x, np.full(SIDE, SIDE - 1), axis=0), x[-1])
    assert_same(npx.pick(x, np.full(SIDE, SIDE - 1)), x[:, -1])


@pytest.mark.parametrize("outputs", [2, 16])
def test_fully_connected_reads_huge_data(outputs):
    check_ends(npx.fully_connected, mostly_zeros(SIDE, SIDE), normal(outputs, SIDE))


def test_fully_connected_reads_a_huge_weight():
    x, weight = normal(2, SIDE), mostly_zeros(SIDE, SIDE)
    y = npx.fully_connected(x, weight)
    assert_right(y[:, -ROWS:], "fully_connected", [x, weight[-ROWS:]], {})


def test_fully_connected_writes_a_huge_result():
    check_ends(npx.fully_connected, mostly_zeros(SIDE, 3), normal(SIDE, 3), normal(SIDE))


@pytest.mark.parametrize("op", [npx.convolution, npx.deconvolution])
def test_huge_batch(op):
    check_ends(op, mostly_zeros(SIDE, 2, SIDE // 2 + 1), normal(2, 2, 3), normal(2), pad=1)


@pytest.mark.parametrize(
    ("op", "args", "options"),
    [
        (npx.convolution, [normal(1, 1, 3, 3)], {"pad": 1}),
        (npx.deconvolution, [normal(1, 1, 3, 3)], {"pad": 1}),
        (npx.pooling, [], {"kernel": 3, "pad": 1}),
    ],
)
def test_huge_image(op, args, options):
    x = mostly_zeros(SIDE, SIDE)[None, None]
    want = getattr(reference, op.__name__)(x[:, :, -2 * ROWS :], *args, **options)
    assert_close(op(x, *args, **options)[:, :, -2 * ROWS :], want, atol=1e-5)


def test_global_pooling_of_a_broadcast_input_counts_past_int32():
    x = np.broadcast_to(np.float32(1), (1, 1, SIDE, SIDE))
    assert_close(npx.pooling(x, pool_type="avg", global_pool=True), [[[[1]]]], rtol=1e-6)


def test_sorting_many_rows():
    x = mostly_zeros(SIDE, SIDE)
    assert_same(npx.argsort(x, dtype="uint16")[-ROWS:], x[-ROWS:].argsort(stable=True).astype("u2"))
    assert_same(npx.topk(x, 0, ret_typ="value"), x[-ROWS - 1 :].max(0, keepdims=True))


def test_topk_of_one_row_past_int32():
    x = mostly_zeros(SIDE, SIDE)
    want = (-x[-ROWS:]).argsort(None, stable=True)[:50] + (SIDE - ROWS) * SIDE
    assert_same(npx.topk(x, None, 50), want)
