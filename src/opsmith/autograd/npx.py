"""Every function of `opsmith.npx`, as a primitive of `autograd`, and a straight-through `sign`.

Outside `autograd.grad` and its kin, they are the plain operators.
"""

import typing as _typing

from opsmith import npx as _plain
from opsmith.autograd import _primitives, _sign
from opsmith.npx import random as random

sign = _primitives.traceable(_sign.sign, __name__)

if _typing.TYPE_CHECKING:
    from opsmith.npx import *  # noqa: F403
else:
    globals().update(
        {name: _primitives.traceable(getattr(_plain, name), __name__) for name in _plain.__all__}
    )
    __all__ = sorted([*_plain.__all__, "sign"])
