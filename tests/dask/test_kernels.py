"""Elementwise kernels on Dask arrays."""

import pickle

import dask.array as da
import numpy as np
import pytest
from chunked.chunkings import (
    assert_same_bits,
    computing_nothing,
    gather,
    hide_sizes,
    lazily,
    scatter,
    scatter_some,
)
from hypothesis import given
from hypothesis import strategies as st

from opsmith.kernels import ElementwiseKernel, ReductionKernel, elementwise

X = np.arange(60).reshape(3, 4, 5)
LAZY = da.from_array(X, 2)
BOTH = ElementwiseKernel("T a, T x, T y", "T z, bool less", "z = a * x + y; less = x < y", "both")


@given(data=st.data())
def test_broadcasting_and_two_outputs(data):
    arrays = {"x": X[:, :1], "y": X[0, :, :1] * 3}
    got = gather(lazily(BOTH, 2, *scatter_some(data, arrays).values()))
    assert_same_bits(got, (2 * arrays["x"] + arrays["y"], arrays["x"] < arrays["y"]))


def test_a_lazy_scalar_is_an_array():
    total = LAZY.sum()
    assert_same_bits(gather(BOTH(1, total, total)), (np.array(2 * X.sum()), np.array(False)))


def test_chunks_are_kept_and_the_graph_pickles():
    z, _ = BOTH(2, hide_sizes(LAZY), 1)
    assert z.numblocks == LAZY.numblocks
    assert_same_bits(gather(pickle.loads(pickle.dumps(z))), 2 * X + 1)


@given(data=st.data())
def test_i_counts_through_the_whole_array(data):
    shift = elementwise("T x, raw T table", "T y", "y = x + table[i] * 100 // a comment", "shift")
    got = gather(lazily(shift, scatter(data, X), scatter(data, X[::-1])))
    assert_same_bits(got, X + X[::-1] * 100)


def test_i_in_a_macro(tmp_path):
    (tmp_path / "where.h").write_text("#define HERE i\n")
    options = {"preamble": '#include "where.h"', "options": [f"-I{tmp_path}"]}
    kernel = elementwise("T x", "T y", "#define TWICE 2\ny = TWICE * HERE - x", "where", **options)
    assert_same_bits(gather(kernel(LAZY)), X)


def test_kernels_and_scalars_never_share_a_key():
    def results():
        made = [elementwise("T x, T a", "T y", f"y = x {sign} a", "same") for sign in "+*"]
        made.append(elementwise("T x, T a", "T y", "y = x + a", "same", options=["-DA"]))
        return [kernel(LAZY / 2, a).name for kernel in made for a in (0.0, -0.0, 1)]

    assert len(set(results())) == 9
    assert results() == results()


COPY = elementwise("T x", "T y", "y = x", "copy")


@pytest.mark.parametrize(
    ("error", "words", "call"),
    [
        (TypeError, "leave them out", lambda: COPY(LAZY, X.copy())),
        (TypeError, "leave them out", lambda: COPY(X, LAZY)),
        (TypeError, "takes 1 arguments", lambda: COPY(LAZY, LAZY, LAZY)),
        (TypeError, "complex number", lambda: BOTH(1j, LAZY, LAZY)),
        (TypeError, "arrays are not cast", lambda: BOTH(1, LAZY, X / 2)),
        (TypeError, "x.compute", lambda: COPY.source(LAZY)),
        (ValueError, r"x \(3, 4, 5\), y \(4,\)", lambda: BOTH(1, LAZY, X[0, :, 0])),
        (ValueError, "device must be 'cpu'", lambda: COPY(LAZY, device="opencl")),
        (TypeError, "map_blocks", lambda: elementwise("T x", "raw T y", "y[0] = x", "k")(LAZY)),
        (
            ValueError,
            "arange",
            lambda: elementwise("raw T x", "T y", "y = x[i]", "k")(LAZY, size=2),
        ),
        (ValueError, "_ind", lambda: elementwise("T x", "T y", "y = _ind.size()", "k")(LAZY)),
        (
            ValueError,
            "compute_chunk_sizes",
            lambda: elementwise("T x", "T y", "y = i", "k")(hide_sizes(LAZY)),
        ),
        (
            TypeError,
            "x.compute",
            lambda: ReductionKernel("T x", "T y", "x", "a + b", "y = a", 0)(LAZY),
        ),
    ],
)
def test_refusals(error, words, call):
    with computing_nothing(), pytest.raises(error, match=words):
        call()
