"""Valid calls of what MXNet programs call around the operators, for the tests to spoil."""

import tempfile
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

from bad_input.subjects import ROWS, subject


def _subjects(prefix):
    npx = import_module(f"opsmith.{prefix}")

    # A spoiled path would leave files about. tests/npx/files tries those.
    def in_a_folder(name, **arguments):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "arrays")
            npx.save(path, ROWS)
            return getattr(npx, name)(path, **arguments)

    def gpu(device_id=0):
        with suppress(RuntimeError):
            npx.gpu(device_id)

    plain = ["cpu", "current_device", "num_gpus", "reset_np"]
    plain += ["is_np_array", "is_np_default_dtype", "is_np_shape"]
    yield from (subject(f"{prefix}.{name}", getattr(npx, name)) for name in plain)
    yield subject(f"{prefix}.gpu", gpu)
    yield subject(f"{prefix}.seed", npx.seed, seed=1)
    yield subject(f"{prefix}.use_np", npx.use_np, func=len)
    yield subject(f"{prefix}.save", partial(in_a_folder, "save"), arr=ROWS)
    yield subject(f"{prefix}.savez", partial(in_a_folder, "savez"), weight=ROWS)
    yield subject(f"{prefix}.load", partial(in_a_folder, "load"), max_bytes=None)


SUBJECTS = list(_subjects("npx"))
with suppress(ImportError):
    SUBJECTS += _subjects("autograd.npx")
