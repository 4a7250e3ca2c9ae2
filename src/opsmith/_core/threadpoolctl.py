"""Registering the thread pool with threadpoolctl, whichever of the two is imported first.

Importing it here would slow every `import opsmith`, and it has no entry point to be found by.
"""

import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from opsmith._core import runtime

_NAME = "threadpoolctl"


def register_when_imported(version: str) -> None:
    if module := sys.modules.get(_NAME):
        _register(module, version)
    else:
        sys.meta_path.insert(0, _Finder(version))


def _register(module: Any, version: str) -> None:
    if not hasattr(module, "register"):  # Before 3.2.
        return

    class Controller(module.LibController):  # type: ignore[misc]
        user_api = internal_api = "opsmith"
        filename_prefixes = ("libopsmith",)
        check_symbols = ("opsmith_call",)

        def get_num_threads(self) -> int:
            return runtime.get_num_threads()

        def set_num_threads(self, num_threads: int) -> None:
            runtime.set_num_threads(min(max(num_threads, 1), runtime.MAX_THREADS))

        def get_version(self) -> str:
            return version

    module.register(Controller)


class _Finder:
    """Finds nothing itself: it adds a last step to the loading of threadpoolctl."""

    def __init__(self, version: str) -> None:
        self._version = version

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != _NAME:
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (each.find_spec(name, path, target) for each in later if hasattr(each, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec and spec.loader:
            loader: Any = _Loader(spec.loader, self._version)
            spec.loader = loader
        return spec


class _Loader:
    def __init__(self, loader: Any, version: str) -> None:
        self._loader, self._version = loader, version

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _register(module, self._version)
