"""The transformer that learns from the standard library."""

import re

import pytest

pytest.importorskip("autograd")

import train_transformer

TINY = ["--layers", "1", "--width", "64", "--tokens", "16", "--batch", "16"]


def test_the_loss_falls(capsys):
    train_transformer.main([*TINY, "--steps", "200"])
    losses = list(map(float, re.findall(r"held-out loss ([\d.]+)", capsys.readouterr().out)))
    assert len(losses) == 3
    # A uniform guess has 4.85, and the characters' frequencies alone give about 3.2.
    assert losses[0] > 4.5
    assert losses[-1] < 2.7


@pytest.mark.usefixtures("torch")
def test_it_agrees_with_pytorch(capsys):
    import train_transformer_vs_torch

    train_transformer_vs_torch.main([*TINY, "--layers", "2", "--rounds", "1"])
    printed = capsys.readouterr().out
    assert printed.count(" agree") == printed.count(" ms") == 2


def test_too_little_text(tmp_path):
    (tmp_path / "short.txt").write_text("A few words.")
    with pytest.raises(SystemExit, match="12 characters are too few"):
        train_transformer.main([str(tmp_path / "short.txt")])
