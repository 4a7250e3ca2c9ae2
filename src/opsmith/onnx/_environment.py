"""ONNX Runtime's functions that describe or set up the whole process."""

from __future__ import annotations

from typing import Any

from opsmith.onnx._options import CPU, refused

# Clients compare it with ONNX Runtime's releases. It is the one whose interface we test against.
VERSION = "1.32.0"


def get_available_providers() -> list[str]:
    """Return the one provider, which is the CPU's."""
    return [CPU]


def get_all_providers() -> list[str]:
    """Return the one provider, which is the CPU's."""
    return [CPU]


def get_device() -> str:
    """Return `'CPU'`."""
    return "CPU"


def get_version_string() -> str:
    """Return `__version__`: the release of ONNX Runtime whose interface this follows."""
    return VERSION


def set_default_logger_severity(level: int) -> None:
    """Do nothing: a session logs nothing, and warns through `warnings`."""


def set_default_logger_verbosity(level: int) -> None:
    """Do nothing: a session logs nothing."""


def disable_telemetry_events() -> None:
    """Do nothing: there is no telemetry."""


def enable_telemetry_events() -> None:
    """Do nothing: there is no telemetry."""


def preload_dlls(*arguments: Any, **keywords: Any) -> None:
    """Do nothing: there are no GPU libraries to load."""


set_seed = refused("set_seed", "give the model's random nodes a seed attribute")
