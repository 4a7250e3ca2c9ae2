"""The ResNet-18 examples, on the real weights."""

from pathlib import Path

import numpy as np
import pytest
from helpers import assert_close, start_python

for requirement in ("huggingface_hub", "PIL", "safetensors", "sklearn"):
    pytest.importorskip(requirement)

import resnet18  # noqa: E402


@pytest.fixture(scope="module")
def weights():
    try:
        resnet18.load_config(resnet18.MODEL)
        resnet18.load_class_names()
        return resnet18.load_weights()
    except resnet18.DownloadError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def batch(weights):
    return resnet18.preprocess(resnet18.load_photo())


@pytest.mark.model
@pytest.mark.usefixtures("every_target", "torch")
def test_logits_match_pytorch(weights, batch):
    from resnet18_vs_torch import TorchResNet18

    want = TorchResNet18(weights, fold=False)(batch)
    assert_close(resnet18.ResNet18(weights)(batch), want, atol=1e-3)


@pytest.mark.model
@pytest.mark.usefixtures("weights")
def test_names_the_default_photo(capsys):
    resnet18.main([])
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) == 5
    assert any("palace" in line for line in lines)  # The photo shows the Summer Palace.


@pytest.mark.model
@pytest.mark.usefixtures("weights")
@pytest.mark.parametrize(("mode", "size"), [("L", (30, 500)), ("RGBA", (301, 224)), ("P", (1, 1))])
def test_takes_any_mode_and_size(tmp_path, mode, size):
    resnet18.load_photo().resize(size).convert(mode).save(tmp_path / "photo.png")
    batch = resnet18.preprocess(resnet18.load_photo(tmp_path / "photo.png"))
    assert (batch.shape, batch.dtype) == ((1, 3, 224, 224), np.float32)


@pytest.mark.model
@pytest.mark.usefixtures("weights", "torch")
def test_comparison_times_all_three(capsys, monkeypatch):
    import resnet18_vs_torch

    monkeypatch.setattr(resnet18_vs_torch, "CALLS_PER_ROUND", 1)
    resnet18_vs_torch.main(["--rounds", "1"])
    printed = capsys.readouterr().out
    assert "logits agree" in printed
    assert printed.count(" ms") == 3


@pytest.mark.parametrize("name", ["absent.jpg", "text.jpg", "."])
def test_bad_path(tmp_path, name):
    (tmp_path / "text.jpg").write_text("not a photo")
    with pytest.raises(SystemExit, match="cannot read a photo from"):
        resnet18.main([str(tmp_path / name)])


def test_missing_extra_is_named():
    code = "import runpy, sys; sys.modules['huggingface_hub'] = None; runpy.run_path(sys.argv[1])"
    process = start_python(code, Path(resnet18.__file__))
    assert process.returncode == 1
    assert "'examples' extra" in process.stderr
    assert "Traceback" not in process.stderr
