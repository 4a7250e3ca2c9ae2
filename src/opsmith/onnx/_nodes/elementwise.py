"""Arithmetic, comparisons and functions of one element."""

from __future__ import annotations

import numpy as np

from opsmith.onnx._running.registry import computes

for _op, _function in {"Add": np.add, "Mul": np.multiply, "Sub": np.subtract}.items():
    computes(_op)(_function)
