"""As PyTorch spells them: losses."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from ...call import Binder, Call

_NO_REDUCTION = 0


def _ctc_loss(data: Tensor, label: Tensor) -> Call:
    lengths = [len(data)] * len(label), [label.shape[1]] * len(label)

    def run(data: Tensor, label: Tensor) -> Tensor:
        return torch.ctc_loss(data.log_softmax(2), label, *lengths, 0, _NO_REDUCTION)

    return Call(run, data, label)


def _softmax_cross_entropy(data: Tensor, label: Tensor, reduction: str) -> Call:
    if data.ndim == 2:
        return Call(functional.cross_entropy, data, label, reduction=reduction)

    def run(data: Tensor, label: Tensor) -> Tensor:
        loss = functional.cross_entropy(data.flatten(0, -2), label.flatten(), reduction=reduction)
        return loss.view(label.shape) if reduction == "none" else loss

    return Call(run, data, label)


BINDERS: dict[str, Binder] = {
    "ctc_loss": _ctc_loss,
    "softmax_cross_entropy": _softmax_cross_entropy,
}
