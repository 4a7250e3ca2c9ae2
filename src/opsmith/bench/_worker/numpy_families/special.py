"""In NumPy: special functions and norms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..wire import Array


def instance_norm(data: Array, gamma: Array, beta: Array, eps: float) -> Array:
    planes = data.reshape(*data.shape[:2], -1)
    centred = planes - planes.mean(-1, keepdims=True)
    scales = gamma[:, None] / np.sqrt(np.square(centred).mean(-1, keepdims=True) + eps)
    result: Array = centred * scales + beta[:, None]
    return result.reshape(data.shape)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "instance_norm": instance_norm,
    "norm": lambda data, axis: np.atleast_1d(np.linalg.norm(data, axis=axis)),
    "softsign": lambda data: data / (1 + np.abs(data)),
}
