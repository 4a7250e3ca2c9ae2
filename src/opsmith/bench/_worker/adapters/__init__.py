"""An adapter per library, imported only in that library's worker.

To add a library, write a subclass of `base.Adapter` and give it a line in `LIBRARIES`.
"""

from __future__ import annotations

import importlib
from typing import NamedTuple

from .base import Adapter


class Library(NamedTuple):
    adapter: str  # As MODULE:CLASS, in this package.
    modules: tuple[str, ...]  # Those that it needs.
    devices: tuple[str, ...] = ("cpu",)
    requirement: str = "opsmith[peers]"  # What `pip install` takes, if it is absent.
    by_default: bool = True  # If not, it has few operators, and runs when named or in a study.
    joins_for: str = ""  # A category of operators for which it runs by default even so.
    without_dependencies: bool = False  # Whether to advise `--no-deps`, as for telemetry.


LIBRARIES = {
    "opsmith": Library(
        "for_opsmith:OpsmithAdapter", ("opsmith",), ("cpu", "opencl", "cuda"), "opsmith"
    ),
    "numpy": Library("for_numpy:NumpyAdapter", ("numpy",), requirement="numpy"),
    "torch": Library("for_torch:TorchAdapter", ("torch",), ("cpu", "cuda", "metal")),
    "jax": Library("for_jax:JaxAdapter", ("jax",), ("cpu", "cuda")),
    "jax-jit": Library("for_jax:JitAdapter", ("jax",), ("cpu", "cuda")),
    "mlx": Library("for_mlx:MlxAdapter", ("mlx",), ("cpu", "cuda", "metal"), "mlx[cpu]"),
    "cupy": Library("for_cupy:CupyAdapter", ("cupy",), ("cuda",), "cupy-cuda12x"),
    "dask": Library("for_dask:DaskAdapter", ("dask",), requirement="opsmith[dask]"),
    "onnxruntime": Library("for_onnxruntime:OnnxAdapter", ("onnxruntime", "onnx")),
    "openvino": Library(
        "for_openvino:OpenvinoAdapter",
        ("openvino",),
        requirement="openvino",
        by_default=False,
        without_dependencies=True,
    ),
    "mxnet": Library("for_mxnet:MxnetAdapter", ("mxnet",), ("cpu", "cuda"), ""),
    "tvm": Library("for_tvm:TvmAdapter", ("tvm",), requirement="opsmith[tvm]", by_default=False),
    "faiss": Library("for_faiss:FaissAdapter", ("faiss",), by_default=False),
    "numba": Library("for_numba:NumbaAdapter", ("numba",), by_default=False, joins_for="kernels"),
    "numexpr": Library(
        "for_numexpr:NumexprAdapter", ("numexpr",), by_default=False, joins_for="kernels"
    ),
}


def load(name: str, threads: int, device: str) -> Adapter:
    if name not in LIBRARIES:
        from .for_module import load_module

        return load_module(name, threads, device)
    module, _, class_name = LIBRARIES[name].adapter.partition(":")
    adapter_class = getattr(importlib.import_module(f".{module}", __name__), class_name)
    adapter: Adapter = adapter_class(threads, device)
    if adapter.device not in LIBRARIES[name].devices:
        adapter.refusal = f"runs on {' or '.join(LIBRARIES[name].devices)}, not on {device}"
    return adapter
