"""Real programs answer as on ONNX Runtime, in an interpreter that cannot import it."""

import json
import os
import pickle
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import onnx_clients
import pytest
from pages import ROOT

pytest.importorskip("onnxruntime")
Image = pytest.importorskip("PIL.Image")
from PIL import ImageDraw, ImageFont  # noqa: E402

INSTALLED = ROOT / "build" / "onnx-clients"
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
# More than the recogniser's batch of six, so that it gets two batches, of different widths.
LINES = [
    "Invoice 2048",
    "The quick brown fox jumps over the lazy dog",
    "Seven crates of apples",
    "Delivered on Tuesday morning",
    "Total 315.75",
    "Payment is due within thirty days",
    "Thank you",
    "Keep this page for your records",
]

pytestmark = pytest.mark.skipif(
    not (INSTALLED / ".installed").exists(), reason="needs the clients that `make test` installs"
)


def answers(client, folder, *inputs):
    """Return what the client answers on opsmith, and on ONNX Runtime."""
    path = os.pathsep.join(filter(None, [str(INSTALLED), os.environ.get("PYTHONPATH")]))
    for runtime in ("opsmith", "onnxruntime"):
        destination = folder / f"{runtime}.pickle"
        process = subprocess.run(
            [sys.executable, "-P", onnx_clients.__file__, runtime, client, destination, *inputs],
            env=os.environ | {"PYTHONPATH": path},
            cwd=folder,
            capture_output=True,
            text=True,
            timeout=400,
            check=False,
        )
        assert process.returncode == 0, process.stderr
        yield pickle.loads(destination.read_bytes())


def page(lines):
    image = Image.new("RGB", (760, 736), "white")
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(30)
    for row, line in enumerate(lines):
        draw.text((40, 40 + 80 * row), line, "black", font)
    return image


def test_magika_identifies_files(tmp_path):
    records = [{"number": at, "text": line} for at, line in enumerate(LINES)]
    paragraphs = "\n".join(f"<p>{line}</p>" for line in LINES)
    texts = {
        "python": Path(textwrap.__file__).read_text(encoding="utf-8"),
        "json": json.dumps(records, indent=2),
        "csv": "number,text,length\n"
        + "".join(f"{at},{line},{len(line)}\n" for at, line in enumerate(LINES * 4)),
        "html": f"<!DOCTYPE html>\n<html>\n<body>\n{paragraphs}\n</body>\n</html>\n",
    }
    pictures = ["png", "jpeg", "pdf"]
    for label, text in texts.items():
        (tmp_path / label).write_text(text, encoding="utf-8")
    for label in pictures:
        page(LINES).save(tmp_path / label, label)

    labels = [*texts, *pictures]
    got, wanted = answers("magika", tmp_path, *labels)
    assert [label for label, _ in got] == [label for label, _ in wanted] == labels
    np.testing.assert_allclose([each[1] for each in got], [each[1] for each in wanted], atol=1e-4)


def test_rapidocr_reads_a_page(tmp_path):
    image = page(LINES)
    second_line = (0, 100, 760, 180)  # Upside down, for the classifier to notice.
    image.paste(image.crop(second_line).rotate(180), second_line)
    image.save(tmp_path / "page.png")

    got, wanted = answers("rapidocr", tmp_path, "page.png")
    boxes, texts, scores = zip(*got, strict=True)
    wanted_boxes, wanted_texts, wanted_scores = zip(*wanted, strict=True)
    assert (boxes, texts) == (wanted_boxes, wanted_texts)
    np.testing.assert_allclose(scores, wanted_scores, atol=1e-4)
    # The model was trained mostly on Chinese, and drops some spaces.
    assert "".join(texts).replace(" ", "") == "".join(LINES).replace(" ", "")


@pytest.mark.model
def test_piper_speaks(tmp_path, download):
    voice = [download("rhasspy/piper-voices", name) for name in (VOICE, f"{VOICE}.json")]
    got, wanted = answers("piper", tmp_path, *voice, "Why is the sky blue? Air scatters light.")
    assert len(got) == 2
    for sentence, wanted_sentence in zip(got, wanted, strict=True):
        assert sentence.shape == wanted_sentence.shape
        assert np.linalg.norm(sentence - wanted_sentence) < 2e-3 * np.linalg.norm(wanted_sentence)
