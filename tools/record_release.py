"""Record the installed opsmith in tests/compatibility/releases/VERSION. Run it once, at a release.

Every later version is tested against the record, so a record is never edited.
"""

import json
import pickle
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import public_interface

import opsmith
from opsmith import bench, binary, kernels

RELEASES = Path(__file__).parents[1] / "tests/compatibility/releases"

SUITE = """\
name = "recorded"
dtypes = ["float32", "float64"]

[[case]]
operators = ["add"]
shapes = ["8x8", [[8, 8], [8]]]
dtype = "float32"

[[case]]
operator = "sum"
shape = "4x6"
axes = [1]
options = { keepdims = true }

[[case]]
operator = "convolution"
shape = "1x2x6x6,3x2x3x3"
dtype = "float32"
mode = "backward"
options = { stride = 2, pad = 1 }
"""


def write_json(path: Path, value: object) -> None:
    path.write_text(json.dumps(value, indent=1) + "\n", encoding="utf-8")


def write_pickle(path: Path, value: object) -> None:
    path.write_bytes(pickle.dumps(value))


def record_bits(folder: Path) -> None:
    """No axis is a whole number of bytes long."""
    signs = np.random.default_rng(0).choice(np.array([-1, 1], "int8"), (3, 11, 70))
    packed = [binary.pack(signs, axis=axis) for axis in range(signs.ndim)]
    stored: dict[str, Any] = {f"axis{bits.axis}": bits.to_bytes() for bits in packed}
    np.savez_compressed(folder / "bits.npz", signs=signs, **stored)
    write_pickle(folder / "bits.pickle", packed)


def record_kernels(folder: Path) -> None:
    """Each kernel is stored with arguments, and with what it returned for them."""
    x = np.arange(6.0).reshape(2, 3)
    scaled = kernels.ElementwiseKernel(
        "T x, raw T table",
        "T y",
        "y = twice(x) * SCALE + table[i % 3]",
        "scaled",
        preamble="template <class T> __device__ T twice(T x) { return x + x; }",
        options=("-DSCALE=5",),
    )
    squares = kernels.reduce("T x", "T y", "x * x", "a + b", "y = a - 1", 0, "squares")
    calls: list[Any] = [(scaled, (x, x[1]), {}), (squares, (x,), {"axis": 1})]
    recorded = [
        (kernel, args, options, kernel(*args, **options)) for kernel, args, options in calls
    ]
    write_pickle(folder / "kernels.pickle", recorded)


def record_benchmark(folder: Path) -> None:
    (folder / "suite.toml").write_text(SUITE, encoding="utf-8")
    commands = {
        "results.json": "bench suite.toml --runs 5",
        "coverage.json": "coverage add linalg.svd softmax",
    }
    for name, words in commands.items():
        with tempfile.TemporaryDirectory() as out:
            options = ["--backend", "opsmith", "numpy", "--out", out]
            command = [sys.executable, "-m", "opsmith", *words.split(), *options]
            subprocess.run(command, cwd=folder, check=True)
            (folder / name).write_text(anonymous(Path(out, name).read_text()), encoding="utf-8")
    results = bench.load(folder)
    write_pickle(folder / "results.pickle", results)
    write_json(folder / "rows.json", results.rows())


def anonymous(text: str) -> str:
    return text.replace(sys.executable, "python").replace(platform.platform(), platform.system())


def main() -> None:
    folder = RELEASES / opsmith.__version__
    if folder.exists():
        sys.exit(f"{folder} exists. A release is recorded once; raise the version first.")
    shutil.copytree(opsmith.get_include(), folder / "include")
    interface = public_interface.describe(public_interface.public_modules())
    write_json(folder / "interface.json", interface)
    record_bits(folder)
    record_kernels(folder)
    record_benchmark(folder)


if __name__ == "__main__":
    main()
