"""As PyTorch spells them: recurrent layers."""

from __future__ import annotations

from ...call import Binder

BINDERS: dict[str, Binder] = {}
