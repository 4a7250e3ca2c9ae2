"""As PyTorch spells them: boxes and regions."""

from __future__ import annotations

from ...call import Binder

BINDERS: dict[str, Binder] = {}
