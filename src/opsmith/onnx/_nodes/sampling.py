"""Random nodes. With a `seed`, every session gives the same sequence of results, run after run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._ir.dtypes import dtype_of
from opsmith.onnx._ir.graph import Node
from opsmith.onnx._running.registry import Function, builds

Source: TypeAlias = Callable[[], "np.random.Generator"]
Draw: TypeAlias = Callable[[Sequence[int], Any], Array]  # From a shape and float32 or float64.

_FLOAT32, _INT32 = 1, 6  # TensorProto's numbers.


def _source(seed: float | None) -> Source:
    """Without a seed each run has a new generator, so that forked workers draw differently."""
    if seed is None:
        return np.random.default_rng
    generator = np.random.default_rng(int(np.float64(seed).view(np.uint64)))
    return lambda: generator


@builds("RandomNormal", "RandomNormalLike", random=True)
def normal(
    node: Node,
    *,
    shape: Sequence[int] | None = None,
    dtype: int | None = None,
    seed: float | None = None,
    mean: float = 0.0,
    scale: float = 1.0,
) -> Function:
    source = _source(seed)

    def draw(sizes: Sequence[int], precision: Any) -> Array:
        values = source().standard_normal(sizes, precision)
        return values if (mean, scale) == (0, 1) else values * scale + mean

    return _sampler(node, draw, shape, dtype)


@builds("RandomUniform", "RandomUniformLike", random=True)
def uniform(
    node: Node,
    *,
    shape: Sequence[int] | None = None,
    dtype: int | None = None,
    seed: float | None = None,
    low: float = 0.0,
    high: float = 1.0,
) -> Function:
    source = _source(seed)

    def draw(sizes: Sequence[int], precision: Any) -> Array:
        return source().random(sizes, precision) * (high - low) + low

    return _sampler(node, draw, shape, dtype)


def _sampler(node: Node, draw: Draw, shape: Sequence[int] | None, code: int | None) -> Function:
    def sample(sizes: Sequence[int], dtype: np.dtype[Any]) -> Array:
        if "float" not in dtype.name:
            raise TypeError(f"dtype must be a float type, not {dtype}")
        precision = np.float64 if dtype == np.float64 else np.float32
        return draw(sizes, precision).astype(dtype, copy=False)

    if node.op.endswith("Like"):
        return lambda like: sample(like.shape, dtype_of(code) if code else like.dtype)
    if shape is None:
        raise ValueError("it lacks the attribute 'shape'")
    return lambda: sample(shape, dtype_of(code or _FLOAT32))


@builds("Bernoulli", random=True)
def bernoulli(node: Node, *, dtype: int | None = None, seed: float | None = None) -> Function:
    source = _source(seed)

    def sample(chance: Array) -> Any:
        outcome = source().random(chance.shape) < chance.astype(np.float64)
        return outcome.astype(dtype_of(dtype) if dtype else chance.dtype)

    return sample


@builds("Multinomial", random=True)
def multinomial(
    node: Node, *, dtype: int = _INT32, sample_size: int = 1, seed: float | None = None
) -> Function:
    source, index_type = _source(seed), dtype_of(dtype)

    def sample(logits: Array) -> Array:
        if logits.ndim != 2 or not logits.shape[1]:
            raise ValueError(f"input must have shape (batch, classes), but has {logits.shape}")
        logits = logits.astype(np.float64)
        totals = np.exp(logits - logits.max(axis=1, keepdims=True)).cumsum(axis=1)
        if np.isnan(totals).any():
            raise ValueError("each row of input must have a finite largest value, and no NaN")
        draws = source().random((len(logits), sample_size)) * totals[:, -1:]
        classes = np.empty(draws.shape, index_type)
        for row, total in enumerate(totals):
            classes[row] = total[:-1].searchsorted(draws[row], side="right")
        return classes

    return sample
