"""An adapter per library, imported only in that library's worker."""

from __future__ import annotations

import importlib

from .base import Adapter
from .for_module import ModuleAdapter

# Library -> the modules that it needs. Its adapter is `LibraryAdapter` in `for_<library>.py`.
REQUIREMENTS = {
    "opsmith": ("opsmith",),
    "numpy": ("numpy",),
    "torch": ("torch",),
    "onnxruntime": ("onnxruntime", "onnx"),
}


def load(library: str, threads: int) -> Adapter:
    if library not in REQUIREMENTS:
        return ModuleAdapter(library)
    adapter: Adapter = importlib.import_module(f".for_{library}", __name__).LibraryAdapter(threads)
    return adapter
