"""Connectionist temporal classification."""

from __future__ import annotations

from collections.abc import Callable

from opsmith._core.aliases import Arguments, Array, Operand
from opsmith._core.chunking import Axes, Layout
from opsmith._core.declaration import Forward, Gradient, Op, Wanted, operator
from opsmith.ffi import get_function

__all__ = ["ctc_loss"]

_loss: Callable[..., Array] = get_function("npx.ctc_loss")
_gradient: Callable[..., Array] = get_function("npx.ctc_loss.gradient")

_OF_GRADIENT = ("data", "label", "data_lengths", "label_lengths", "blank_label")


def _rule(op: Op, arguments: Arguments, wanted: Wanted) -> Forward:
    given = [arguments[name] for name in _OF_GRADIENT]
    return op(**arguments), lambda grad: {"data": _gradient(*given, grad, None)}


def _chunks(operands: Arguments, options: Arguments) -> Layout:
    inputs: dict[str, Axes] = {"data": [None, "batch", None], "label": ["batch", None]}
    inputs["data_lengths"] = inputs["label_lengths"] = result = ["batch"]
    return Layout(inputs, [result])


@operator(_loss, gradient=Gradient(_rule, ("data",)), chunks=_chunks)
def ctc_loss(
    data: Operand,
    label: Operand,
    data_lengths: Operand | None = None,
    label_lengths: Operand | None = None,
    use_data_lengths: bool = False,
    use_label_lengths: bool = False,
    blank_label: str = "first",
    *,
    out: Array | None = None,
) -> Array:
    """Return each sequence's loss: minus the log of the probability that it spells its labels.

    A path takes a class at each step, by the softmax of `data`. It spells what is left once its
    runs are merged and its blanks dropped, so only blanks spell an empty row of labels. Where no
    path spells them, as with too few steps, the loss is inf and its gradient is 0.

    Args:
        data: Unnormalised scores, of shape `(steps, batch, classes)`.
        label: Classes, of shape `(batch, labels)`. Floats must be whole. Without `label_lengths`, a
            row ends at its first padding. Before its end, the blank raises ValueError, and what is
            no class IndexError. The rest is not read.
        data_lengths: How many steps each sequence has, of shape `(batch,)`. The rest are not read.
        label_lengths: How many labels each has.
        use_data_lengths, use_label_lengths: If true, those must be given. They alone are enough.
        blank_label: With `first`, class 0 is the blank, and rows are padded with 0. With `last`,
            the last class is, and rows are padded with -1.
        out: An array to receive the result, of shape `(batch,)`.

    >>> even = [[[0.0, 0.0]] * 3] * 2  # Two steps of three sequences.
    >>> ctc_loss(even, [[1, 0], [0, 0], [1, 1]]).round(4)
    array([0.2877, 1.3863,    inf])
    """
    return _loss(
        data,
        label,
        data_lengths,
        label_lengths,
        use_data_lengths,
        use_label_lengths,
        blank_label,
        out,
    )
