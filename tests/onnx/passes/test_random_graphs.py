"""Random graphs give the same results with the passes as without."""

import random

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx_facts import check_facts
from onnx_models import Level, session
from onnx_motifs import MOTIFS
from onnx_random_graphs import random_model


@settings(max_examples=200)
@given(st.integers(0, 2**32))
def test_the_passes_change_no_result(seed):
    compare(*random_model(random.Random(seed), MOTIFS))


def compare(content, feeds):
    plain = session(content, Level.ORT_DISABLE_ALL)
    rewritten = [session(content, Level.ORT_ENABLE_BASIC), session(content)]
    # The first feed comes again, to meet what the session has remembered.
    for feed in [*feeds, feeds[0]]:
        try:
            wanted = plain.run(None, feed)
        except (ValueError, IndexError):
            assert b"Loop" in content
            continue
        check_facts(content, feed)
        for each in rewritten:
            for got, want in zip(each.run(None, feed), wanted, strict=True):
                assert (got.shape, got.dtype) == (want.shape, want.dtype)
                largest = np.abs(want[np.isfinite(want)]).max(initial=1)
                np.testing.assert_allclose(got, want, rtol=0, atol=2e-4 * largest)
