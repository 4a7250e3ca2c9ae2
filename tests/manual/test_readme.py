"""The first snippet of README.md needs a file, so it is no doctest."""

import numpy as np
from onnx_models import model
from pages import blocks


def test_a_model_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "model.onnx").write_bytes(model("(float[2] x) => (y) { y = Relu(x) }"))
    names = {"image": np.float32([-1, 2])}
    exec(blocks("README.md", "python")[0], names)
    assert names["outputs"][0].tolist() == [0, 2]
