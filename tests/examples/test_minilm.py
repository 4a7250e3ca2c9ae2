"""The MiniLM examples, on the real weights."""

import numpy as np
import pytest
from helpers import assert_close

for requirement in ("huggingface_hub", "safetensors", "tokenizers"):
    pytest.importorskip(requirement)

import minilm  # noqa: E402

pytestmark = pytest.mark.model

SENTENCES = [*minilm.SENTENCES, "", "Naïve café, 東京 ☃!", "Far too many words. " * 80, "Hi"]


@pytest.fixture(scope="module")
def model():
    try:
        return minilm.MiniLM.load()
    except minilm.DownloadError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def reference_embeddings(model):
    """From the model's ONNX export, which shares no code with ours, one sentence at a time."""
    onnxruntime = pytest.importorskip("onnxruntime")
    try:
        path = minilm.download("onnx/model.onnx", "Xenova/all-MiniLM-L6-v2")
    except minilm.DownloadError as error:
        pytest.skip(str(error))
    session, rows = onnxruntime.InferenceSession(path), []
    for sentence in SENTENCES:
        ids = np.array([model.tokenize(sentence)])
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        mean = session.run(None, feed)[0][0].mean(0)
        rows.append(mean / np.linalg.norm(mean))
    return np.array(rows)


@pytest.mark.usefixtures("every_isa")
def test_embeddings_match_the_reference(model, reference_embeddings):
    embeddings = model.encode(SENTENCES)
    assert embeddings.dtype == np.float32
    assert_close(embeddings, reference_embeddings, atol=1e-4)
    assert_close(model.encode(SENTENCES[:1]), reference_embeddings[:1], atol=1e-4)


def test_tokens(model):
    assert model.tokenize("Hello world") == [101, 7592, 2088, 102]
    ids = model.tokenize(SENTENCES[-2])
    assert (len(ids), ids[-1]) == (minilm.MAX_TOKENS, 102)


def test_no_sentences_and_a_bare_string(model):
    assert model.encode([]).shape == (0, 384)
    with pytest.raises(TypeError, match="list of sentences"):
        model.encode("One sentence.")


@pytest.mark.usefixtures("model")
def test_like_sentences_are_near(capsys):
    minilm.main([])
    own, alike, unlike = map(float, capsys.readouterr().out.split()[:3])
    assert own == 1
    assert alike > unlike + 0.3


@pytest.mark.usefixtures("model", "torch")
def test_comparison_times_both(capsys, monkeypatch):
    import minilm_vs_torch

    monkeypatch.setattr(minilm_vs_torch, "CALLS_PER_ROUND", 1)
    minilm_vs_torch.main(["--rounds", "1"])
    printed = capsys.readouterr().out
    assert "embeddings agree" in printed
    assert printed.count(" ms") == 2
