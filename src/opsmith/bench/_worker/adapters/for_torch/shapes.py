"""As PyTorch spells them: operators that only move elements. They copy wherever opsmith's do."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from ...call import Binder, Call


def _cut(data: Tensor, region: Iterable[slice]) -> Call:
    return Call(lambda data, index: data[index].clone(), data, tuple(region))


def _pad(data: Tensor, mode: str, pad_width: Sequence[int]) -> Call:
    widths = (*pad_width[6:], *pad_width[4:6])
    return Call(functional.pad, data, widths, "replicate" if mode == "edge" else mode)


def _count(size: int, like: Tensor) -> Tensor:
    return torch.arange(size, device=like.device)


def _sequence_mask(data: Tensor, lengths: Tensor, use_sequence_length: bool) -> Tensor:
    return data.masked_fill((_count(len(data), data)[:, None] >= lengths)[..., None], 0)


def _sequence_last(data: Tensor, lengths: Tensor, use_sequence_length: bool) -> Tensor:
    return data[lengths - 1, _count(len(lengths), data)]


def _sequence_reverse(data: Tensor, lengths: Tensor, use_sequence_length: bool) -> Tensor:
    steps = _count(len(data), data)[:, None]
    sources = torch.where(steps < lengths, lengths - 1 - steps, steps)
    return data[sources, _count(len(lengths), data)]


BINDERS: dict[str, Binder] = {
    "arange_like": lambda data, axis: Call(
        torch.arange, data.shape[axis], dtype=data.dtype, device=data.device
    ),
    "batch_flatten": lambda data: Call(torch.flatten, data, 1),
    "broadcast_like": lambda lhs, rhs: Call(torch.expand_copy, lhs, rhs.shape),
    "cast": lambda data, dtype: Call(Tensor.to, data, dtype),
    "gather_nd": partial(Call, lambda data, indices: data.index_select(0, indices[0])),
    "index_add": partial(Call, lambda a, ind, val: a.index_add(0, ind[0], val)),
    "index_update": partial(Call, lambda a, ind, val: a.index_copy(0, ind[0], val)),
    "npx.pad": _pad,
    "npx.reshape": lambda a, newshape: Call(torch.flatten, a, 0, 1),
    "reshape_like": partial(Call, Tensor.reshape_as),
    "sequence_last": partial(Call, _sequence_last),
    "sequence_mask": partial(Call, _sequence_mask),
    "sequence_reverse": partial(Call, _sequence_reverse),
    "shape_array": partial(Call, lambda data: torch.tensor(data.shape)),
    "slice": lambda data, begin, end: _cut(data, map(slice, begin, end)),
    "slice_channel": lambda data, num_outputs: Call(
        torch.split_copy, data, data.shape[1] // num_outputs, 1
    ),
    "slice_like": lambda data, like: _cut(data, map(slice, like.shape)),
    "stop_gradient": partial(Call, torch.detach),
}
