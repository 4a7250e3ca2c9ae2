"""In NumPy: losses."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..wire import Array


def _log_probabilities(data: Array, classes: Array) -> Array:
    """Return `log_softmax(data)` at those classes of the last axis."""
    shifted = data - data.max(-1, keepdims=True)
    picked: Array = np.take_along_axis(shifted, classes, -1)
    picked -= np.log(np.exp(shifted, out=shifted).sum(-1, keepdims=True))
    return picked


def softmax_cross_entropy(data: Array, label: Array, reduction: str) -> Array:
    losses = -_log_probabilities(data, label[..., None])[..., 0]
    return np.asarray(losses if reduction == "none" else getattr(losses, reduction)())


def ctc_loss(data: Array, label: Array) -> Array:
    """The states are the labels, with the blank, class 0, before and after each."""
    states = np.zeros((len(label), 2 * label.shape[1] + 1), label.dtype)
    states[:, 1::2] = label
    cannot_skip = states[:, 2:] == states[:, :-2]
    paths = np.full(states.shape, -np.inf, data.dtype)
    paths[:, 0] = 0
    for emitted in _log_probabilities(data, states[None]):
        skipping = np.where(cannot_skip, -np.inf, paths[:, :-2])
        paths[:, 1:] = np.logaddexp(paths[:, 1:], paths[:, :-1])
        paths[:, 2:] = np.logaddexp(paths[:, 2:], skipping)
        paths += emitted
    losses: Array = -np.logaddexp.reduce(paths[:, -2:], 1)
    return losses


FUNCTIONS: dict[str, Callable[..., Any]] = {
    "ctc_loss": ctc_loss,
    "softmax_cross_entropy": softmax_cross_entropy,
}
