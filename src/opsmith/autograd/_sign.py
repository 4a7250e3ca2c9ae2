"""The sign function with the straight-through estimator, for training binary networks."""

from __future__ import annotations

from typing import cast

import numpy as np

from opsmith._core.aliases import Arguments, Array, Operand
from opsmith._core.convert import is_integer, to_input
from opsmith._core.declaration import Forward, Gradient, Op, Wanted, operator
from opsmith._core.described import Described
from opsmith._core.dtypes import is_bfloat16, kind_of


def _sign_rule(op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
    data, clip = arguments["data"], arguments["clip"]

    def backward(grad: Array) -> dict[str, Array]:
        if clip is None:
            return {"data": grad.copy()}
        # Chosen and not multiplied, so that an infinite gradient is stopped too.
        return {"data": np.where(np.abs(data) <= _within_range(clip, data), grad, 0)}

    return op(data, clip), backward


def _within_range(clip: float, data: Array) -> float:
    """A finite clip must not round to infinity in the data's dtype."""
    largest = float.fromhex("0x1.fep127") if is_bfloat16(data.dtype) else np.finfo(data.dtype).max
    return clip if clip == np.inf else min(clip, float(largest))


@operator(gradient=Gradient(_sign_rule, ("data",)))
def sign(data: Operand, clip: float | None = 1.0) -> Array:
    """Return +1 where `data >= 0` and -1 elsewhere: the signs that `opsmith.binary` packs.

    The true derivative is zero, so the gradient is passed straight through instead.

    Args:
        data: Floats or signed integers, whose dtype the result has. 0 gives +1, and NaN -1.
        clip: The gradient passes where `|data| <= clip`, and is 0 elsewhere. None passes all.

    >>> sign([-0.5, 0.0, 3.0])
    array([-1.,  1.,  1.])
    """
    array = to_input(data, "sign", "data")
    if kind_of(array.dtype) not in "if":
        raise TypeError(f"sign: data must hold floats or signed integers, got {array.dtype}")
    if not (isinstance(clip, int | float | np.floating | None) or is_integer(clip)):
        raise TypeError(f"sign: clip must be a number or None, got {clip!r}")
    if clip is not None and not clip > 0:
        raise ValueError(f"sign: clip must be positive, got {clip!r}")
    if isinstance(array, Described):
        return cast("Array", Described(array.shape, array.dtype.type))
    # Several times quicker than np.where, which branches on each element.
    result = np.asarray(array >= 0).astype(array.dtype.type)
    result *= 2
    result -= 1
    return result
