"""Real MXNet, in the environments that `make test` sets up, and its names that are no operators."""

import os
import subprocess
import textwrap

import pytest
from pages import ROOT

NOT_OPERATORS = {
    *("cpu", "current_device", "gpu", "num_gpus", "load", "save", "savez", "seed", "waitall"),
    *("is_np_array", "is_np_default_dtype", "is_np_shape", "reset_np", "set_np", "use_np"),
}


def run_mxnet(version, code, folder):
    """Run `code` in that folder, with that version of MXNet, and return what it printed."""
    environment = ROOT / "build" / f"mxnet-{version}"
    if not (environment / ".installed").exists():
        pytest.skip(f"needs MXNet {version}")
    # These lead to our own NumPy and to a sanitizer, in the special builds.
    ours = ("PYTHONPATH", "LD_PRELOAD")
    process = subprocess.run(
        [environment / "bin/python", "-c", textwrap.dedent(code)],
        cwd=folder,
        env={name: value for name, value in os.environ.items() if name not in ours},
        capture_output=True,
        text=True,
        timeout=400,
        check=False,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout
