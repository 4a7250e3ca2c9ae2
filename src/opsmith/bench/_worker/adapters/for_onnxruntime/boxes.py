"""As ONNX nodes: boxes and regions."""

from __future__ import annotations

from collections.abc import Callable

from .nodes import Node

NPX: dict[str, Callable[..., Node]] = {}
