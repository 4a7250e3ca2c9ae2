"""As PyTorch spells them: operators that only move elements."""

from __future__ import annotations

from ...call import Binder

BINDERS: dict[str, Binder] = {}
