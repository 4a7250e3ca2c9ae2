"""`opsmith.bench.run`: a user's own function, checked and timed on each library."""

import base64
import functools
import inspect
import math
import sys
import sysconfig
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral
from os import PathLike
from typing import Any

import cloudpickle
import numpy as np
from numpy.typing import ArrayLike
from rich.console import Console

from opsmith._core.runtime import MAX_THREADS

from ._cases import Case
from ._checking.verdicts import Verdict, compare
from ._errors import UsageError
from ._records.folder import ResultsFolder
from ._records.measurements import Settings
from ._results import Results
from ._running.backends import Backend, choose_backends
from ._running.devices import resolve_device
from ._running.engine import Judge, Workload
from ._running.runner import choose_settings, run_cases
from ._worker.templates import flatten
from ._worker.wire import Array

_WITHOUT_NAMESPACE = ("opsmith", "onnxruntime")  # They have no `xp` to give a function.
_NUMERIC_KINDS = "biufc"


def run(
    fn: Callable[..., Any],
    inputs: Sequence[ArrayLike] | Array,
    backends: Iterable[str] | str | None = None,
    *,
    name: str | None = None,
    check: bool = True,
    atol: float = 0.0,
    device: str = "cpu",
    include_transfer: bool = False,
    threads: int = Settings.threads,
    warmup: int = Settings.warmup,
    runs: int | None = None,
    timeout: float = Settings.timeout_s,
    info: str = "",
    out: str | PathLike[str] | None = None,
) -> Results:
    """Check and time `fn(xp, *arrays)` on each library, in a process of its own.

    Args:
        fn: Takes a library's NumPy-like namespace and the inputs as that library's arrays, and
            returns an array or a tuple of them. It must leave its inputs unchanged. Lambdas,
            closures and functions from a script or a notebook all work.
        inputs: The arrays to pass, or a single array.
        backends: Names, each as `--backend` takes it. Default: every available library.
        name: What to call the function in the results. Default: its own name.
        check: Whether an answer must match NumPy's to be timed. Turn it off for a function that
            draws random numbers, or that NumPy cannot run.
        atol: A difference from NumPy's floats that is always allowed. It is for an answer that
            cancels to near zero, or that magnifies rounding errors.
        out: A folder for `results.json` and `results.csv`, which must hold neither.

    The other arguments are the options of `opsmith bench`. A library that fails gets a status in
    the results. An exception that `fn` raises with NumPy, where it is first tried, is passed on.
    """
    if not callable(fn):
        raise TypeError(f"fn must be a function of (xp, *arrays), not {type(fn).__name__}")
    if not 0 <= _real_number("atol", atol) < math.inf:
        raise UsageError(f"atol must be finite and at least 0, not {atol}")
    arrays = _as_arrays(inputs)
    device = resolve_device(device)
    chosen = _choose(backends, device)
    settings = choose_settings(
        threads=_whole_number("threads", threads, 1, MAX_THREADS),
        warmup=_whole_number("warmup", warmup, 0),
        runs=None if runs is None else _whole_number("runs", runs, 1),
        timeout_s=_real_number("timeout", timeout),
        include_transfer=bool(include_transfer),
    )
    case = Case(
        suite="function",
        operator=str(name or getattr(_unwrap(fn), "__name__", type(fn).__name__)).strip("<>"),
        shapes=tuple(array.shape for array in arrays),
        options={},
        dtype=np.result_type(*arrays).name if arrays else "float64",
        device=device,
        category="function",
    )
    folder = None if out is None else ResultsFolder(out)
    call = {"function_payload": _pack(fn)}
    judge = _judge_by_numpy(fn, arrays, case.dtype, float(atol)) if check else _accept_unchecked
    record = run_cases(
        [case],
        chosen,
        settings,
        console=Console(stderr=True, markup=False, force_jupyter=False),
        info=str(info),
        source=lambda _case, _seed: Workload(call, arrays, lambda: judge),
    )
    if not record.complete:
        raise KeyboardInterrupt
    if folder:
        folder.save(record)
    return Results(**vars(record))


def _as_arrays(inputs: Any) -> list[Array]:
    values = [inputs] if hasattr(inputs, "shape") else inputs  # One array, and not its rows.
    if not isinstance(values, list | tuple):
        raise TypeError(f"inputs must be an array or a list of them, not {type(inputs).__name__}")
    arrays = []
    for index, value in enumerate(values):
        if np.ma.isMaskedArray(value):
            raise TypeError(f"inputs[{index}] is a masked array; pass its .filled()")
        array = np.asarray(value)
        if array.dtype.kind not in _NUMERIC_KINDS:
            raise TypeError(f"inputs[{index}] must hold numbers, but its dtype is {array.dtype}")
        arrays.append(array.astype(array.dtype.newbyteorder("="), order="C", copy=False))
    return arrays


def _choose(names: Iterable[str] | str | None, device: str) -> list[Backend]:
    if names is None:
        available = choose_backends((), device)
        return [each for each in available if each.library not in _WITHOUT_NAMESPACE]
    requests = [names] if isinstance(names, str) or not np.iterable(names) else list(names)
    if not requests:
        raise UsageError("backends is empty; leave it out to use every available library")
    for request in requests:
        if not isinstance(request, str):
            raise TypeError(f"backends must be names such as 'torch', not {request!r}")
    return choose_backends(requests, device)


def _whole_number(name: str, value: object, least: int, most: int = 10**6) -> int:
    if not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if not least <= int(value) <= most:
        raise UsageError(f"{name} must be from {least} to {most}, not {value}")
    return int(value)


def _real_number(name: str, value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        return math.inf
    except (TypeError, ValueError) as error:
        raise type(error)(f"{name} must be a number, not {value!r}") from None


def _judge_by_numpy(fn: Callable[..., Any], arrays: list[Array], dtype: str, atol: float) -> Judge:
    copies = [array.copy() for array in arrays]
    result = fn(np, *copies)
    for index, (copy, array) in enumerate(zip(copies, arrays, strict=True)):
        if copy.tobytes() != array.tobytes():
            raise UsageError(
                f"fn changed inputs[{index}], so each call would time different work. "
                "Let it change a copy."
            )
    try:
        expected = flatten(result, np.asarray)
    except (TypeError, ValueError) as error:
        raise TypeError(f"fn must return an array, or a tuple of arrays: {error}") from None
    if not expected or any(array.dtype.kind not in _NUMERIC_KINDS for array in expected):
        raise TypeError(f"fn must return an array, or a tuple of arrays, not {result!r}")
    return lambda answers: compare(expected, answers, dtype, atol)


def _accept_unchecked(answers: Sequence[Array]) -> Verdict:
    return Verdict(None, ("unchecked",))


def _pack(fn: Callable[..., Any]) -> dict[str, Any]:
    """Return what `_worker.user_function.load` needs to rebuild the function."""
    try:
        with _own_module_by_value(fn):
            pickled = cloudpickle.dumps(fn)
    except Exception as error:
        raise TypeError(
            f"fn runs in other processes, so it and what it refers to must pickle: {error}"
        ) from error
    return {
        "pickle": base64.b64encode(pickled).decode(),
        "python": "{}.{}".format(*sys.version_info),
        "path": [str(folder) for folder in sys.path],
        "cloudpickle": cloudpickle.__file__,
    }


@contextmanager
def _own_module_by_value(fn: Callable[..., Any]) -> Iterator[None]:
    """Send the user's code itself: importing its module again could fail, or call `run` again."""
    module = sys.modules.get(getattr(_unwrap(fn), "__module__", None) or "")
    installed = tuple(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib"))
    if (
        module is None
        or module.__name__ in cloudpickle.list_registry_pickle_by_value()
        or (getattr(module, "__file__", None) or "").startswith(installed)
    ):
        yield
        return
    cloudpickle.register_pickle_by_value(module)
    try:
        yield
    finally:
        cloudpickle.unregister_pickle_by_value(module)


def _unwrap(fn: Callable[..., Any]) -> Any:
    while isinstance(fn, functools.partial):
        fn = fn.func
    return inspect.unwrap(fn)
