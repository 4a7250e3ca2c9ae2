"""Score a Dask array with an ONNX model, of which each worker holds one session.

    pip install ".[onnx,dask]" distributed
    python examples/score_with_dask.py model.onnx scores.npy rows-*.npy [--scheduler ADDRESS]

The model takes one input, whose first axis is the batch. Without a scheduler, the workers are
processes on this machine. Elsewhere they need opsmith and the files of rows, but not the model's.
"""

import argparse
import uuid
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed
from distributed import Client, WorkerPlugin, get_worker
from numpy.typing import NDArray

import opsmith.onnx as ort

Array = NDArray[Any]


class Model(WorkerPlugin):
    """Dask sends a plugin once to each worker, even to one that joins later.

    A session travels as its model, and is optimised on arrival for that worker's CPU.
    """

    def __init__(self, path: Path) -> None:
        options = ort.SessionOptions()
        # Dask already runs a task on each core. A worker's tasks share the session.
        options.intra_op_num_threads = 1
        self.session = ort.InferenceSession(path, options)
        self.name = f"model-{uuid.uuid4()}"

    def __call__(self, rows: Array) -> Array:
        """Return the model's first output."""
        scores: Array = self.session.run(None, {self.session.get_inputs()[0].name: rows})[0]
        return scores


def score_block(rows: Array, plugin: str) -> Array:
    model: Any = get_worker().plugins[plugin]
    scores: Array = model(rows)
    return scores


def score(model: Model, rows: da.Array) -> da.Array:
    """Return the lazy scores of a registered model. Each chunk of rows is one batch."""
    # One row, here, checks the input and shows the shape and dtype of a score.
    sample = model(np.zeros((1, *rows.shape[1:]), rows.dtype))
    rows = rows.rechunk(dict.fromkeys(range(1, rows.ndim), -1))
    scores: da.Array = rows.map_blocks(
        score_block,
        plugin=model.name,
        drop_axis=range(1, rows.ndim),
        new_axis=range(1, sample.ndim),
        chunks=(rows.chunks[0], *sample.shape[1:]),
        meta=sample[:0],
    )
    return scores


def open_rows(path: Path) -> da.Array:
    """Read only the header here: a worker reads the rows."""
    header = np.load(path, mmap_mode="r")
    rows: da.Array = da.from_delayed(delayed(np.load)(path.resolve()), header.shape, header.dtype)
    return rows


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Score rows with an ONNX model, on Dask.")
    parser.add_argument("model", type=Path)
    parser.add_argument("scores", type=Path, help="the .npy file to write")
    parser.add_argument("rows", type=Path, nargs="+", help=".npy files")
    parser.add_argument("--batch", type=int, default=64, help="the most rows in one run")
    parser.add_argument("--scheduler", help="the address of a cluster")
    options = parser.parse_args(argv)
    if options.batch < 1:
        parser.error("--batch must be at least 1")
    if options.scores.exists():  # If it were left out, a file of rows would be overwritten.
        parser.error(f"{options.scores} exists already")

    model = Model(options.model)
    rows = da.concatenate([open_rows(path).rechunk({0: options.batch}) for path in options.rows])
    scores = score(model, rows)
    # By default, a local cluster's dashboard would listen on every interface.
    local = {} if options.scheduler else {"dashboard_address": "127.0.0.1:0"}
    with Client(options.scheduler, **local) as client:
        client.register_plugin(model)
        try:
            np.save(options.scores, scores.compute())
        finally:
            client.unregister_worker_plugin(model.name)
    print(f"Wrote scores of shape {scores.shape} to {options.scores}")


if __name__ == "__main__":
    main()
