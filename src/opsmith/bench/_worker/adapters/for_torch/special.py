"""As PyTorch spells them: special functions and norms."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from ...call import Binder, Call


def _smooth_l1(data: Tensor) -> Call:
    return Call(functional.smooth_l1_loss, data, torch.zeros_like(data), reduction="none")


def _instance_norm(data: Tensor, gamma: Tensor, beta: Tensor, eps: float) -> Call:
    return Call(functional.instance_norm, data, weight=gamma, bias=beta, eps=eps)


BINDERS: dict[str, Binder] = {
    "instance_norm": _instance_norm,
    "norm": lambda data, axis: Call(torch.linalg.vector_norm, data, 2, axis, data.ndim == 1),
    "sign_ste": lambda data: Call(torch.sign, data),
    "smooth_l1": _smooth_l1,
    "softsign": lambda data: Call(functional.softsign, data),
}
