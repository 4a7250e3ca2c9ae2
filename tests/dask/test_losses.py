"""The losses, with every operand in chunks."""

import numpy as np
import pytest
from helpers import assert_close, normal

from opsmith import npx

da = pytest.importorskip("dask.array")

DATA, LABEL = normal(19, 3, 5), np.random.default_rng(0).integers(0, 5, (19, 3))


@pytest.mark.parametrize("reduction", ["sum", "mean", "none"])
@pytest.mark.parametrize("rows", [np.s_[:], np.s_[0, 0, ...], np.s_[:0]], ids=["all", "one", "no"])
@pytest.mark.parametrize("ignored", [None, 2, -100])
def test_cross_entropy(reduction, rows, ignored):
    data, label = DATA[rows], LABEL[rows].astype("uint8")
    options = {"reduction": reduction, "ignore_index": ignored}
    lazy = npx.softmax_cross_entropy(da.from_array(data, 2), da.from_array(label, 7), **options)
    want = npx.softmax_cross_entropy(data, label, **options)
    assert (lazy.shape, lazy.dtype, lazy.compute().dtype) == (want.shape, want.dtype, want.dtype)
    assert_close(lazy.compute(), want, rtol=1e-6)


def test_a_float16_mean_whose_sum_would_overflow():
    data = da.from_array(np.float16([[0, 6e4]] * 6), 3)
    assert npx.softmax_cross_entropy(data, [0] * 6, reduction="mean").compute() == np.float16(6e4)


def test_ctc_keeps_the_batch_in_chunks():
    arrays = DATA, LABEL[:4].T % 4, np.array([19, 9, 12]), np.array([4, 0, 2])
    lazy = npx.ctc_loss(*(da.from_array(each, 2) for each in arrays), blank_label="last")
    assert lazy.chunks == ((2, 1),)
    assert_close(lazy.compute(), npx.ctc_loss(*arrays, blank_label="last"))
