"""What the runtimes of whole models share."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..templates import leaves
from ..wire import Array


def as_answer(outputs: Any) -> list[Array]:
    """Flatten sequences and maps, and give text a dtype that can be sent to the parent."""
    arrays = [np.asarray(leaf) for leaf in leaves(outputs) if leaf is not None]
    return [array.astype(str) if array.dtype.hasobject else array for array in arrays]
