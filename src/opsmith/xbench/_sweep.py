"""Measure one operator over configs and backends, into NumpyXBench's rows."""

import numbers
from collections.abc import Mapping, Sequence
from statistics import fmean, pstdev
from typing import Any

from opsmith.bench._cases import Case
from opsmith.bench._errors import UsageError
from opsmith.bench._records.measurements import Measurement, Settings, Status
from opsmith.bench._running.backends import Backend
from opsmith.bench._running.devices import resolve_device

from ._backends import CLASSIC_BACKENDS, warn_not_installed
from ._cases import Kind, engine_mode, to_case
from ._warnings import warn
from ._workers import measure_case, start_workers
from .configs import Config
from .operators import CommonOp

Stat = tuple[float, float] | tuple[None, None]

NO_STAT = (None, None)
_MOST_REPEATS = 10**6  # As for `opsmith.bench.run`.


class Row(dict[str, Any]):
    """A stat for each backend, and the `config`."""

    def __missing__(self, key: str) -> Stat:
        # Scripts index NumpyXBench's four backends without naming them first.
        if key not in CLASSIC_BACKENDS:
            raise KeyError(key)
        warn_not_installed(CLASSIC_BACKENDS[key])
        return NO_STAT


def sweep(
    kind: Kind,
    operator_cls: type[CommonOp],
    configs: Sequence[Config],
    backends: Mapping[str, Backend | None],
    mode: str,
    settings: Settings,
    device: str,
) -> list[dict[str, Any]]:
    operator, mode, device = catalogue_name(operator_cls), engine_mode(mode), resolve_device(device)
    cases = [to_case(kind, operator, config, mode, device) for config in configs]
    installed = {key: backend for key, backend in backends.items() if backend}
    workers = start_workers(installed.values(), device) if any(cases) else []
    rows = []
    for config, case in zip(configs, cases, strict=True):
        stats: dict[str, Stat] = dict.fromkeys(backends, NO_STAT)
        if case and workers:
            measured = measure_case(case, workers, settings)
            for key, backend in installed.items():
                if backend.name in measured:
                    stats[key] = _stat(case, key, measured[backend.name])
        rows.append({**stats, "config": config})
    return rows


def make_settings(warmup: int, runs: int) -> Settings:
    return Settings(warmup=whole_number("warmup", warmup, 0), runs=whole_number("runs", runs, 1))


def whole_number(name: str, value: object, least: int) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise UsageError(f"{name} must be an integer of at least {least}, not {value!r}")
    if int(value) > _MOST_REPEATS:
        raise UsageError(f"{name} must be at most {_MOST_REPEATS}, not {value}")
    return int(value)


def catalogue_name(operator_cls: object) -> str:
    if not (isinstance(operator_cls, type) and issubclass(operator_cls, CommonOp)):
        raise TypeError(f"expected a class of opsmith.xbench.operators, not {operator_cls!r}")
    is_overridden = operator_cls.get_forward_func is not CommonOp.get_forward_func
    if is_overridden or not hasattr(operator_cls, "operator"):
        raise UsageError(
            f"{operator_cls.__name__} is not an operator of the catalogue. "
            "Time a function of your own with opsmith.bench.run."
        )
    return operator_cls.operator


def _stat(case: Case, key: str, measurement: Measurement) -> Stat:
    if measurement.status is Status.OK:
        return fmean(measurement.samples_s), pstdev(measurement.samples_s)
    if measurement.status.is_fault:
        warn(f"{key} has no time for {case.key}: {measurement.status}: {measurement.detail}")
    return NO_STAT
