"""A published transformer, in floats and in 8 bits, runs fused and matches ONNX Runtime."""

from collections import Counter

import numpy as np
import pytest

onnxruntime = pytest.importorskip("onnxruntime")

from onnx_models import session, steps  # noqa: E402

LAYERS = 6


# An activation that rounds to the next level changes the scales of all later layers. That happens
# to a few inputs, which then differ about as much as the quantised model does from the other.
@pytest.mark.model
@pytest.mark.parametrize(("name", "worst"), [("model", 1e-5), ("model_quantized", 0.3)])
def test_minilm_is_fused_and_right(download, name, worst):
    path = download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx")
    ours, theirs = session(path), onnxruntime.InferenceSession(path)
    assert not ours.fallbacks
    kinds = Counter(steps(ours))
    assert kinds["opsmith.Attention"] == LAYERS
    assert kinds["opsmith.LayerNorm"] == 2 * LAYERS + 1
    assert not kinds.keys() & {"Softmax", "ReduceMean"}

    mask, errors = np.array([[1, 1, 1, 1], [1, 1, 1, 0]]), []
    for ids in np.random.default_rng(0).integers(1000, 20_000, (15, *mask.shape)):
        feed = {"input_ids": ids * mask, "attention_mask": mask, "token_type_ids": ids * 0}
        (got,), (wanted,) = ours.run(None, feed), theirs.run(None, feed)
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        errors.append(np.linalg.norm(got - wanted) / np.linalg.norm(wanted))
    assert np.median(errors) < 1e-5
    assert max(errors) < worst
