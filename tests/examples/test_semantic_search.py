"""The semantic search example, on the real model."""

from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same, normal, start_python

for requirement in ("huggingface_hub", "safetensors", "tokenizers"):
    pytest.importorskip(requirement)

import minilm  # noqa: E402
import semantic_search  # noqa: E402


@pytest.fixture(scope="module")
def model():
    try:
        minilm.MiniLM.load()
    except minilm.DownloadError as error:
        pytest.skip(str(error))


@pytest.mark.model
@pytest.mark.usefixtures("model")
def test_rescoring_recovers_the_float_results(capsys, monkeypatch):
    monkeypatch.setattr(semantic_search, "LIBRARY", semantic_search.LIBRARY / "email")
    semantic_search.main(["open a file", "--texts", "150", "--queries", "20"])
    rows = capsys.readouterr().out.splitlines()[-4:]
    floats, bits, short, long = (float(row[18:28]) for row in rows)
    assert 0.4 < bits < short <= long <= floats == 1
    assert long > 0.9


def test_rescoring_everything_is_the_float_search():
    index, queries = semantic_search.Index(normal(50, 70)), normal(4, 70)
    want = np.argsort(-queries @ index.vectors.T)[:, :5]
    assert_same(index.search_floats(queries, 5), want)
    assert_same(index.search_and_rescore(queries, 5, 50), want)


def test_recall():
    assert semantic_search.recall(np.array([[1, 2], [3, 4]]), np.array([[2, 1], [4, 1]])) == 0.75


def test_missing_extra_is_named():
    code = """
        import sys
        sys.path.append(sys.argv[1])
        sys.modules["tokenizers"] = None
        import semantic_search
    """
    process = start_python(code, Path(semantic_search.__file__).parent)
    assert process.returncode == 1
    assert "'examples' extra" in process.stderr
