"""A published transformer, in floats and in 8 bits, runs fused and matches ONNX Runtime."""

from collections import Counter

import numpy as np
import pytest

onnxruntime = pytest.importorskip("onnxruntime")

from onnx_models import Level, session, steps  # noqa: E402

pytestmark = pytest.mark.model

MODEL = "Xenova/all-MiniLM-L6-v2"
LAYERS = 6
MASK = np.array([[1, 1, 1, 1], [1, 1, 1, 0]])
FEEDS = [
    {"input_ids": ids * MASK, "attention_mask": MASK, "token_type_ids": ids * 0}
    for ids in np.random.default_rng(0).integers(1000, 20_000, (15, *MASK.shape))
]


def fused(path):
    ours = session(path)
    assert not ours.fallbacks
    kinds = Counter(steps(ours))
    assert kinds["opsmith.Attention"] == LAYERS
    assert kinds["opsmith.LayerNorm"] == 2 * LAYERS + 1
    assert not kinds.keys() & {"Softmax", "ReduceMean", "MatMul", "MatMulInteger"}
    return ours


def results(runner):
    return np.array([runner.run(None, feed)[0] for feed in FEEDS])


def errors(got, wanted):
    """Return the relative error of each feed's result."""
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    sizes = [
        np.linalg.norm(each.reshape(len(FEEDS), -1), axis=1) for each in (got - wanted, wanted)
    ]
    return sizes[0] / sizes[1]


def test_floats(download):
    path = download(MODEL, "onnx/model.onnx")
    assert errors(results(fused(path)), results(onnxruntime.InferenceSession(path))).max() < 1e-5


def test_eight_bits(download):
    path = download(MODEL, "onnx/model_quantized.onnx")
    theirs = results(onnxruntime.InferenceSession(path))
    # In a few feeds an activation lands on the next level, and changes all the later scales.
    assert np.median(errors(results(session(path, Level.ORT_DISABLE_ALL)), theirs)) < 1e-5

    # The fused layers round their data in their own way, which must lose no more than the file's.
    ours = results(fused(path))
    floats = results(onnxruntime.InferenceSession(download(MODEL, "onnx/model.onnx")))
    assert errors(ours, floats).mean() < errors(theirs, floats).mean()
    assert errors(ours, theirs).mean() < errors(theirs, floats).mean()
