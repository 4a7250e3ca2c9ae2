"""As PyTorch spells them: resizing."""

from __future__ import annotations

from ...call import Binder

BINDERS: dict[str, Binder] = {}
