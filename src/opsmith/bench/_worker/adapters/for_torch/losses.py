"""As PyTorch spells them: losses."""

from __future__ import annotations

from ...call import Binder

BINDERS: dict[str, Binder] = {}
