"""The softmax and the cross-entropy in one pass."""

from __future__ import annotations

from collections.abc import Callable

from opsmith._core.aliases import Arguments, Array, Operand
from opsmith._core.chunking import Layout
from opsmith._core.declaration import Forward, Gradient, Op, Wanted, operator
from opsmith.ffi import get_function

__all__ = ["softmax_cross_entropy"]

_loss: Callable[..., Array] = get_function("npx.softmax_cross_entropy")
_gradient: Callable[..., Array] = get_function("npx.softmax_cross_entropy.gradient")


def _rule(op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
    given = [arguments[name] for name in ("data", "label", "reduction", "ignore_index")]
    return op(**arguments), lambda grad: {"data": _gradient(*given, grad, None)}


def _chunks(operands: Arguments, options: Arguments) -> Layout:
    rows = range(operands["label"].ndim)
    return Layout({"data": [*rows, None], "label": rows}, [rows])


@operator(_loss, gradient=Gradient(_rule, ("data",)), chunks=_chunks)
def softmax_cross_entropy(
    data: Operand,
    label: Operand,
    *,
    reduction: str = "sum",
    ignore_index: int | None = None,
    out: Array | None = None,
) -> Array:
    """Return the loss `-log_softmax(data)[label]` of each row, or their sum or mean.

    The probabilities are never stored, and the sum is taken in float64.

    Args:
        data: Unnormalised scores, of shape `(..., classes)`.
        label: Each row's class, of shape `(...)`. Floats must be whole. One that is neither a class
            nor `ignore_index` raises IndexError.
        reduction: `sum` or `mean`, which give a 0-d array, or `none`, which gives the shape of
            `label`. The mean is over the rows that are not ignored, and NaN if there are none.
        ignore_index: Rows with this label have a loss and a gradient of 0, whatever they hold.
        out: An array to receive the result.

    >>> scores = [[0.0, 0.0], [0.0, 1000.0], [1.0, 2.0]]
    >>> softmax_cross_entropy(scores, [1, 0, -1], reduction="none", ignore_index=-1).round(3)
    array([6.93e-01, 1.00e+03, 0.00e+00])
    """
    return _loss(data, label, reduction, ignore_index, out)
