"""As PyTorch spells them: resizing."""

from __future__ import annotations

from torch import Tensor
from torch.nn import functional

from ...call import Binder, Call
from .npx import _in_any_layout

_PREFIXES = {3: "", 4: "bi", 5: "tri"}


def _resize(
    data: Tensor, scale: float, mode: str, align_corners: bool = False, antialias: bool = False
) -> Call:
    if (mode == "cubic" or antialias) and data.ndim != 4:
        raise NotImplementedError("has cubic and antialias only in two dimensions")
    if mode == "nearest":
        return Call(functional.interpolate, data, None, float(scale))
    name = _PREFIXES[data.ndim] + mode
    return Call(
        functional.interpolate, data, None, float(scale), name, align_corners, antialias=antialias
    )


BINDERS: dict[str, Binder] = {"npx.resize": _in_any_layout(_resize)}
