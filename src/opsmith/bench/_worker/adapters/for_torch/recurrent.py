"""As PyTorch spells them: recurrent layers."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from ...call import Binder, Call
from ...numpy_families.recurrent import split_parameters


def _rnn(
    data: Tensor,
    parameters: Tensor,
    *states: Tensor,
    mode: str,
    state_size: int,
    num_layers: int,
    bidirectional: bool = False,
) -> Call:
    function, is_training = getattr(torch, mode), not torch.is_inference_mode_enabled()
    # Biases, layers, dropout, training, directions and batch_first.
    options = True, num_layers, 0.0, is_training, bidirectional, False

    def weights_in(flat: Tensor) -> list[Tensor]:
        parts = split_parameters(flat, mode, data, states[0], 1 + bidirectional)
        return [each for part in parts for each in part]

    def from_flat(data: Tensor, flat: Tensor, state: Any) -> Any:
        return function(data, state, weights_in(flat), *options)[0]

    state = states if mode == "lstm" else states[0]
    if is_training:  # The gradient must reach the flat parameters.
        return Call(from_flat, data, parameters, state)
    weights = [each.clone() for each in weights_in(parameters)]
    return Call(function, data, state, weights, *options).then(lambda results: results[0])


BINDERS: dict[str, Binder] = {"rnn": _rnn}
