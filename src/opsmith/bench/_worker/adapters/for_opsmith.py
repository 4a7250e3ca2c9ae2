"""opsmith: the cases already use its names and keywords."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import opsmith

from ..timing import Call
from ..wire import Array
from .base import Adapter, MissingOperatorError


class LibraryAdapter(Adapter):
    def __init__(self, threads: int) -> None:
        opsmith.set_num_threads(threads)
        self.version = opsmith.__version__

    def bind(self, operator: str, inputs: Sequence[Array], options: dict[str, Any]) -> Call:
        if not hasattr(opsmith.npx, operator):
            raise MissingOperatorError(operator)
        return Call(getattr(opsmith.npx, operator), *inputs, **options)

    def describe_build(self) -> dict[str, str]:
        return {"isa": opsmith.get_isa()}
