"""The Dask example, on two worker processes on the loopback interface."""

import os

import numpy as np
import pytest
from helpers import assert_close, normal

for requirement in ("dask", "distributed", "onnx", "onnxruntime"):
    pytest.importorskip(requirement)

import dask  # noqa: E402
import dask.array as da  # noqa: E402
import distributed  # noqa: E402
import onnx_models  # noqa: E402
import score_with_dask  # noqa: E402

import opsmith.onnx  # noqa: E402

NETWORK = """(float[n, 3, 8, 8] x) => (y) {
    convolved = Conv(x, filters)
    positive = Relu(convolved)
    flat = Flatten(positive)
    y = MatMul(flat, weight)
}"""


@pytest.fixture
def client(tmp_path):
    options = {
        "n_workers": 2,
        "threads_per_worker": 2,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with (
        dask.config.set({"temporary-directory": str(tmp_path)}),
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_each_worker_scores_with_one_session(client, tmp_path):
    # Local, so that they travel by value: a worker cannot import this module.
    def count_sessions():
        kind = opsmith.onnx.InferenceSession
        start, kind.started = kind._start, []
        kind._start = lambda *arguments: kind.started.append(start(*arguments))

    def sessions_started():
        return len(opsmith.onnx.InferenceSession.started)

    content = onnx_models.model(NETWORK, filters=normal(4, 3, 3, 3), weight=normal(144, 5) / 64)
    path, rows = tmp_path / "model.onnx", normal(101, 3, 8, 8)
    path.write_bytes(content)
    (wanted,) = onnx_models.on_onnxruntime(content, {"x": rows})
    assert len({os.getpid(), *client.run(os.getpid).values()}) == 3
    client.run(count_sessions)

    model = score_with_dask.Model(path)
    path.unlink()  # The workers need no file.
    client.register_plugin(model)
    scores = score_with_dask.score(model, da.from_array(rows, (7, 2, 8, 5)))
    assert (scores.shape, scores.dtype) == (wanted.shape, wanted.dtype)
    assert_close(client.compute(scores).result(120), wanted, atol=1e-5)
    assert list(client.run(sessions_started).values()) == [1, 1]

    # The command shares the test, since the cluster takes most of its time.
    path.write_bytes(content)
    files = [tmp_path / f"{name}.npy" for name in ("scores", "first", "second")]
    np.save(files[1], rows[:70])
    np.save(files[2], rows[70:])
    arguments = [*map(str, [path, *files]), "--batch=16", "--scheduler", client.scheduler.address]
    score_with_dask.main(arguments)
    assert_close(np.load(files[0]), wanted, atol=1e-5)
    with pytest.raises(SystemExit):  # It overwrites nothing.
        score_with_dask.main(arguments)
