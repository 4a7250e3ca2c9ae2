"""ONNX Runtime's options. Those that change no result are accepted, and most then do nothing."""

from __future__ import annotations

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

CPU = "CPUExecutionProvider"


class GraphOptimizationLevel(IntEnum):
    """`ORT_DISABLE_ALL` runs the file's nodes as they are, and `ORT_ENABLE_BASIC` only folds."""

    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(IntEnum):
    """Either way the steps run one after another, each on many threads."""

    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class SessionOptions:
    """Only `intra_op_num_threads` and `graph_optimization_level` have an effect."""

    def __init__(self) -> None:
        self.intra_op_num_threads = 0
        self.graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
        self.inter_op_num_threads = 0
        self.execution_mode = ExecutionMode.ORT_SEQUENTIAL
        self.log_severity_level = -1


class RunOptions:
    """None of these has an effect."""

    def __init__(self) -> None:
        self.log_severity_level = -1


def get_available_providers() -> list[str]:
    """Return the one provider, which is the CPU's."""
    return [CPU]


def get_device() -> str:
    """Return `'CPU'`."""
    return "CPU"


def set_default_logger_severity(level: int) -> None:
    """Do nothing: a session logs nothing, and warns through `warnings`."""


def check_providers(providers: Sequence[Any] | None) -> None:
    names = [each[0] if isinstance(each, tuple) else each for each in providers or [CPU]]
    if CPU not in names:
        raise ValueError(f"providers: opsmith has only {CPU}, but was asked for {names}")
