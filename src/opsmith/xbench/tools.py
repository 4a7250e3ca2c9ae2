"""Sweep toolkits, chart a sweep and measure coverage. Run as a module, it builds the report."""

# ruff: noqa: PT028 (the names are NumpyXBench's, and these are no tests)

from collections.abc import Iterable
from typing import Any, overload

from rich.console import Console

from opsmith._core.aliases import Decorated
from opsmith.bench._running.backends import Backend
from opsmith.bench._running.coverage import measure_coverage
from opsmith.bench._selection import coverage_cases

from ._backends import find_backends
from ._dtypes import Dtypes
from ._plot import draw_one_plot
from ._sweep import Row
from .toolkits import ALL_TOOLKITS, Toolkit
from .utils import run_op_frameworks_benchmark

__all__ = ["draw_one_plot", "test_all_operators", "test_numpy_coverage", "test_operators"]

_Coverage = dict[str, list[tuple[str, str]]]

_MODULES = {"common": "common_ops", "fft": "fft_ops", "linalg": "la_ops", "random": "random_ops"}


def _not_a_test(function: Decorated) -> Decorated:
    """Keep pytest from collecting the function, here and wherever it is imported."""
    vars(function)["__test__"] = False
    return function


@_not_a_test
def test_operators(
    toolkit_list: Iterable[Toolkit],
    dtypes: Dtypes = "RealTypes",
    mode: str = "forward",
    is_random: bool = True,
    times: int = 6,
    warmup: int = 10,
    runs: int = 25,
    *,
    backends: str | Iterable[str] | None = None,
    device: str = "cpu",
) -> dict[str, list[dict[str, Any]]]:
    """Return each toolkit's rows by its name. With no `backends`, every available one runs."""
    toolkits = [toolkit_list] if isinstance(toolkit_list, Toolkit | str) else list(toolkit_list)
    tools = {}
    for toolkit in toolkits:
        if not isinstance(toolkit, Toolkit):
            raise TypeError(f"toolkit_list holds toolkits, such as add_toolkit, not {toolkit!r}")
        tools[toolkit.get_name()] = toolkit.get_tools(dtypes, is_random)
    if isinstance(backends, Iterable) and not isinstance(backends, str):
        backends = list(backends)

    results = {}
    for name, arguments in tools.items():
        rows = run_op_frameworks_benchmark(
            *arguments, backends, mode, times, warmup, runs, device=device
        )
        results[name] = [Row(row) if backends is None else row for row in rows]
    return results


@_not_a_test
def test_all_operators(
    dtypes: Dtypes = "RealTypes",
    mode: str = "forward",
    is_random: bool = True,
    times: int = 6,
    warmup: int = 10,
    runs: int = 25,
    *,
    backends: str | Iterable[str] | None = None,
    device: str = "cpu",
) -> dict[str, list[dict[str, Any]]]:
    """Run `test_operators` on every toolkit."""
    return test_operators(
        ALL_TOOLKITS, dtypes, mode, is_random, times, warmup, runs, backends=backends, device=device
    )


@overload
def test_numpy_coverage(backend_name: str) -> _Coverage: ...
@overload
def test_numpy_coverage(backend_name: None = None) -> dict[str, _Coverage]: ...
@_not_a_test
def test_numpy_coverage(backend_name: str | None = None) -> _Coverage | dict[str, _Coverage]:
    """Return `{'passed': [...], 'failed': [...]}`, each a list of `(name, module)`.

    An operator passes if the backend runs it and gives NumPy's answer. With no `backend_name`,
    return such a dict for every available backend.
    """
    found = {key: _coverage(backend) for key, backend in find_backends(backend_name).items()}
    return found if backend_name is None else found.popitem()[1]


def _coverage(backend: Backend | None) -> _Coverage:
    cases = [case for case in coverage_cases(()) if case.category in _MODULES]
    right = set()
    if backend:
        document = measure_coverage(cases, [backend], console=Console(stderr=True, markup=False))
        for entry in document["operators"]:
            if entry["results"].get(backend.name, {}).get("status") == "ok":
                right.add(entry["operator"])
        if not document["complete"]:
            raise KeyboardInterrupt  # The engine caught it; a part would pass for the whole.
    coverage: _Coverage = {"passed": [], "failed": []}
    for case in cases:
        entry = (case.operator.rpartition(".")[2], _MODULES[case.category])
        coverage["passed" if case.operator in right else "failed"].append(entry)
    return coverage


if __name__ == "__main__":
    from ._command import main

    main()
