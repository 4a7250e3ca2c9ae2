"""The example that writes the matrix-vector product as user kernels."""

import binary_kernels
import pytest
from helpers import assert_same
from signs import numbers, product

from opsmith import binary


def test_equals_dense_at_any_length(device):
    for inputs in (33, 64, 70, 650):
        x, weight = numbers(inputs), numbers(5, inputs)
        got = binary_kernels.matvec(weight, x, device)
        assert_same(got, product(x, weight))
        assert_same(got, binary.dense(x, weight))


def test_command(capsys, monkeypatch):
    binary_kernels.main([])
    assert "All 640 outputs" in capsys.readouterr().out
    with pytest.raises(SystemExit, match="device"):
        binary_kernels.main(["--device", "gpu"])
    monkeypatch.setattr(binary, "dense", lambda x, weight: -product(x, weight))
    with pytest.raises(SystemExit, match="disagree"):
        binary_kernels.main([])
