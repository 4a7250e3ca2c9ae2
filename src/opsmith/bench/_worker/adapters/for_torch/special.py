"""As PyTorch spells them: special functions and norms."""

from __future__ import annotations

from ...call import Binder

BINDERS: dict[str, Binder] = {}
