"""Rotary position embedding."""

from __future__ import annotations

from collections.abc import Callable

from opsmith._core.aliases import Arguments, Array, Operand
from opsmith._core.chunking import Layout, all_but
from opsmith._core.declaration import Forward, Gradient, Op, Wanted, operator
from opsmith.ffi import get_function

__all__ = ["rope"]

_rope: Callable[..., Array] = get_function("npx.rope")
_gradient: Callable[..., Array] = get_function("npx.rope.gradient")


def _rule(op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
    angles = [arguments[name] for name in ("positions", "base", "interleaved")]
    return op(**arguments), lambda grad: {"data": _gradient(grad, *angles, None)}


def _chunks(operands: Arguments, options: Arguments) -> Layout:
    data = operands["data"]
    last = data.ndim - 1
    axes, positions = all_but(data, last), range(last - operands["positions"].ndim, last)
    return Layout({"data": axes, "positions": positions}, [axes], broadcast=["positions"])


@operator(_rope, gradient=Gradient(_rule, ("data",), copies_grad=True), chunks=_chunks)
def rope(
    data: Operand,
    positions: Operand,
    *,
    base: float = 10000.0,
    interleaved: bool = False,
    out: Array | None = None,
) -> Array:
    """Rotate pair `i` of each row by the angle `position * base ** (-2 * i / width)`.

    A pair `(a, b)` becomes `(a * cos - b * sin, a * sin + b * cos)`. Angles are found in float64
    whatever the dtype, so late positions are as accurate as early ones.

    Args:
        data: Of shape `(..., tokens, width)`, with an even width. Views are read in place.
        positions: Integers or floats, of shape `(tokens,)` or any that broadcasts to
            `data.shape[:-1]`. With an axis of heads, a batch's are `(batch, 1, tokens)`.
        base: The model's `rope_theta`.
        interleaved: Pair neighbours, as GPT-J does. By default element `i` pairs with
            `i + width / 2`, as in Hugging Face's Llama.
        out: An array to receive the result.

    >>> rope([[1.0, 0.0], [1.0, 0.0]], [0, 1]).round(3)
    array([[1.   , 0.   ],
           [0.54 , 0.841]])
    """
    return _rope(data, positions, base, interleaved, out)
