"""The two training examples, run as their users run them."""

import re

import pytest

for requirement in ("autograd", "sklearn"):
    pytest.importorskip(requirement)

import digits  # noqa: E402
import digits_binary  # noqa: E402
import digits_cnn  # noqa: E402


def accuracy(printed):
    return float(re.search(r"359 held-out images: ([\d.]+)%", printed)[1])


def test_no_held_out_image_is_trained_on():
    seen, held_out = ({image.tobytes() for image in part.images} for part in digits.load())
    assert (len(seen), len(held_out), len(seen & held_out)) == (1438, 359, 0)


def test_the_cnn_learns(capsys):
    digits_cnn.main([])
    assert accuracy(capsys.readouterr().out) >= 97


def test_the_binary_network_learns_and_its_packed_form_agrees(capsys):
    digits_binary.main([])
    printed = capsys.readouterr().out
    assert accuracy(printed) >= 95
    assert "agree on 359 of 359" in printed


@pytest.mark.parametrize("example", [digits_cnn, digits_binary])
def test_bad_option(example, capsys):
    with pytest.raises(SystemExit):
        example.main(["--epochs", "0"])
    assert "--epochs must be at least 1" in capsys.readouterr().err
