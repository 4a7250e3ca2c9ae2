"""Time one operator, on one backend or on several.

A stat is the mean and the population standard deviation of the seconds that a call takes. It is
`(None, None)` where the backend lacks the operator, dtype or gradient, and also, with a
`BenchmarkWarning`, where it is not installed, gives a wrong answer, raises, crashes or hangs.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from ._backends import find_backends
from ._cases import Kind
from ._sweep import Stat, make_settings, sweep, whole_number
from ._workers import close_workers
from .configs import Config
from .operators import CommonOp

__all__ = [
    "close_workers",
    "run_binary_broadcast_op_benchmark",
    "run_binary_op_benchmark",
    "run_creation_op_benchmark",
    "run_op_frameworks_benchmark",
    "run_unary_op_benchmark",
]

BenchmarkFunc = Callable[..., tuple[Stat, Config]]
ConfigFunc = Callable[[], Config | Sequence[Config]]


def run_creation_op_benchmark(
    op: CommonOp,
    config: Config,
    mode: str = "forward",
    warmup: int = 10,
    runs: int = 25,
    *,
    device: str = "cpu",
) -> tuple[Stat, Config]:
    """Time making an array of `shape`, or from `start` to `stop`. Return the stat and config."""
    return _run("creation", op, config, mode, warmup, runs, device)


def run_unary_op_benchmark(
    op: CommonOp,
    config: Config,
    mode: str = "forward",
    warmup: int = 10,
    runs: int = 25,
    *,
    device: str = "cpu",
) -> tuple[Stat, Config]:
    """Time `op` on one array of `shape`, along any `axis`. Return the stat and config."""
    return _run("unary", op, config, mode, warmup, runs, device)


def run_binary_op_benchmark(
    op: CommonOp,
    config: Config,
    mode: str = "forward",
    warmup: int = 10,
    runs: int = 25,
    *,
    device: str = "cpu",
) -> tuple[Stat, Config]:
    """Time `op` on two arrays of `shape`. Return the stat and config."""
    return _run("binary", op, config, mode, warmup, runs, device)


def run_binary_broadcast_op_benchmark(
    op: CommonOp,
    config: Config,
    mode: str = "forward",
    warmup: int = 10,
    runs: int = 25,
    *,
    device: str = "cpu",
) -> tuple[Stat, Config]:
    """Time `op` on arrays of `shape1` and `shape2`. Return the stat and config."""
    return _run("binary_broadcast", op, config, mode, warmup, runs, device)


KINDS: dict[BenchmarkFunc, Kind] = {
    run_creation_op_benchmark: "creation",
    run_unary_op_benchmark: "unary",
    run_binary_op_benchmark: "binary",
    run_binary_broadcast_op_benchmark: "binary_broadcast",
}


def run_op_frameworks_benchmark(
    opc: type[CommonOp],
    config_func: ConfigFunc,
    benchmark_func: BenchmarkFunc,
    backends: str | Iterable[str] | None = None,
    mode: str = "forward",
    times: int = 6,
    warmup: int = 10,
    runs: int = 25,
    *,
    device: str = "cpu",
) -> list[dict[str, Any]]:
    """Return a row for each config: `{backend: stat, ..., 'config': config}`.

    `config_func` returns a list of configs, or one config and is then called `times` times.
    With no `backends`, every available one runs.
    """
    if not callable(benchmark_func):
        raise TypeError(f"benchmark_func must be a function, not {benchmark_func!r}")
    settings = make_settings(warmup, runs)
    configs = _collect_configs(config_func, whole_number("times", times, 1))
    found = find_backends(backends, device)
    if benchmark_func in KINDS:
        return sweep(KINDS[benchmark_func], opc, configs, found, mode, settings, device)

    # The user's own runner sees one backend at a time, so their rounds cannot be interleaved.
    keywords = {} if device == "cpu" else {"device": device}
    return [
        {
            **{k: benchmark_func(opc(k), config, mode, warmup, runs, **keywords)[0] for k in found},
            "config": config,
        }
        for config in configs
    ]


def _run(
    kind: Kind, op: CommonOp, config: Config, mode: str, warmup: int, runs: int, device: str
) -> tuple[Stat, Config]:
    if not isinstance(op, CommonOp):
        raise TypeError(f"op must be an operator with its backend, as Add('numpy') is, not {op!r}")
    backends = find_backends(op.get_backend())
    (row,) = sweep(kind, type(op), [config], backends, mode, make_settings(warmup, runs), device)
    (key,) = backends
    return row[key], config


def _collect_configs(config_func: ConfigFunc, times: int) -> list[Any]:
    if not callable(config_func):
        raise TypeError(f"config_func must be a function that returns configs, not {config_func!r}")
    first = config_func()
    if isinstance(first, Mapping):
        return [first, *(config_func() for _ in range(times - 1))]
    return list(first)
