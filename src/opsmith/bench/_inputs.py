"""Seeded inputs in an operator's domain. They are made once and sent to every library."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ._cases import Shape
from ._worker.wire import Array


@dataclass(frozen=True)
class Input:
    shape: Shape
    draw: Callable[[np.random.Generator], Array]
    dtype: str | None = None  # None takes the case's.

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def normal(shape: Shape, deviation: float = 1.0) -> Input:
    return Input(shape, lambda rng: rng.normal(0.0, deviation, shape))


def uniform(shape: Shape, low: float, high: float) -> Input:
    return Input(shape, lambda rng: rng.uniform(low, high, shape))


def indices(shape: Shape, length: int) -> Input:
    return Input(shape, lambda rng: rng.integers(length, size=shape), "int64")


def generate(inputs: Sequence[Input], dtype: str, seed: int) -> list[Array]:
    rng = np.random.default_rng(seed)
    return [spec.draw(rng).astype(spec.dtype or dtype) for spec in inputs]
