"""opsmith's operators, as PyTorch spells them."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from ..call import Call


def _batch_norm(
    data: Tensor, gamma: Tensor, beta: Tensor, mean: Tensor, variance: Tensor, eps: float, axis: int
) -> Call:
    if axis % data.ndim != 1:
        raise NotImplementedError("normalises only along axis 1")
    return Call(torch.batch_norm, data, gamma, beta, mean, variance, False, 0.1, eps, False)


def _pick(data: Tensor, index: Tensor, axis: int, keepdims: bool) -> Call:
    if not keepdims:
        raise NotImplementedError("gather keeps the axis")
    return Call(torch.gather, data, axis, index)


def _convolution(
    data: Tensor, weight: Tensor, stride: int = 1, pad: int = 0, num_group: int = 1
) -> Call:
    function = getattr(torch, f"conv{data.ndim - 2}d")
    return Call(function, data, weight, None, stride, pad, 1, num_group)


def _deconvolution(data: Tensor, weight: Tensor, stride: int = 1, pad: int = 0) -> Call:
    return Call(getattr(torch, f"conv_transpose{data.ndim - 2}d"), data, weight, None, stride, pad)


def _pooling(
    data: Tensor, kernel: Sequence[int], pool_type: str, stride: int = 1, pad: int = 0
) -> Call:
    namespace = torch if pool_type == "max" else functional
    return Call(getattr(namespace, f"{pool_type}_pool{len(kernel)}d"), data, kernel, stride, pad)


BINDERS: dict[str, Callable[..., Call]] = {
    "activation": lambda data, act_type: Call(getattr(torch, act_type), data),
    "batch_norm": _batch_norm,
    "convolution": _convolution,
    "deconvolution": _deconvolution,
    "fully_connected": lambda *tensors: Call(functional.linear, *tensors),
    "log_softmax": lambda data, axis: Call(torch.log_softmax, data, axis),
    "npx.argsort": lambda data, axis, descending=False: Call(
        torch.argsort, data, dim=axis, descending=descending, stable=True
    ),
    "npx.sort": lambda data, axis, descending=False: Call(
        torch.sort, data, dim=axis, descending=descending, stable=True
    ).then(lambda result: result.values),
    "pick": _pick,
    "pooling": _pooling,
    "softmax": lambda data, axis: Call(torch.softmax, data, axis),
    "topk": lambda data, axis, k, ret_typ: Call(torch.topk, data, k, axis),
}
