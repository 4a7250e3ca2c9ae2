"""A class for each NumPy function, named with a capital: `Add`, `Ones_like`, `Fft2`, `Svd`.

Where two modules share a name, the plain one is NumPy's own: `Power` beside `Random_power`.
"""

import inspect
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from opsmith.bench._catalogue import OPERATORS
from opsmith.bench._running.backends import is_installed
from opsmith.bench._selection import coverage_cases
from opsmith.bench._worker.templates import look_up

from ._backends import find_backends, library_of
from ._warnings import warn

# Where a library keeps NumPy's names, if not at its top.
_NAMESPACES = {
    "dask": "dask.array",
    "jax": "jax.numpy",
    "jax-jit": "jax.numpy",
    "mlx": "mlx.core",
    "mxnet": "mxnet.numpy",
    "opsmith": "opsmith.npx",
}


class CommonOp:
    """One operator on one backend."""

    operator: ClassVar[str]  # As the catalogue spells it: `add`, `linalg.svd`.

    def __init__(self, backend: str = "numpy") -> None:
        self._library = library_of(backend)
        self._backend = backend

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._backend!r})"

    def get_name(self) -> str:
        """Return the function's name, without its module."""
        return self.operator.rpartition(".")[2]

    def get_backend(self) -> str:
        """Return the backend as it was named."""
        return self._backend

    def get_forward_func(self) -> Callable[..., Any] | None:
        """Import the backend into this process, and return its function, or None if it has none."""
        if not is_installed(self._library):
            if any(find_backends(self._library).values()):
                warn(
                    f"{self._library} is in another environment, so it can be timed but not called"
                )
            return None
        namespace = import_module(_NAMESPACES.get(self._library, self._library))
        function = look_up(namespace, self.operator)
        return function if callable(function) else None


def _operator_names() -> Iterator[str]:
    """Yield what the catalogue times, and then NumPy's other functions, for `get_forward_func`."""
    timed = [case.operator for case in coverage_cases(()) if OPERATORS[case.operator].is_numpy]
    yield from sorted(timed, key=lambda name: "." in name)
    for prefix, module in {
        "": np,
        "fft.": np.fft,
        "linalg.": np.linalg,
        "random.": np.random,
    }.items():
        for name in module.__all__:
            value = vars(module).get(name)
            if callable(value) and not inspect.isclass(value) and name != "test":
                yield prefix + name


def _make_classes() -> dict[str, type[CommonOp]]:
    classes: dict[str, type[CommonOp]] = {}
    for operator in dict.fromkeys(_operator_names()):
        name = operator.rpartition(".")[2].capitalize()
        if name in classes:
            name = operator.replace(".", "_").capitalize()
        facts = {"operator": operator, "__module__": __name__, "__doc__": f"`numpy.{operator}`."}
        classes[name] = type(name, (CommonOp,), facts)
    return classes


_CLASSES = _make_classes()
globals().update(_CLASSES)
__all__ = ["CommonOp", *_CLASSES]

if TYPE_CHECKING:

    def __getattr__(name: str) -> type[CommonOp]: ...
