"""As ONNX nodes: recurrent layers."""

from __future__ import annotations

from collections.abc import Callable

from .nodes import Node

NPX: dict[str, Callable[..., Node]] = {}
