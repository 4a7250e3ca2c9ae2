"""How the axes of an operator's operands and results relate, and the checks that follow."""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from opsmith._dask.arguments import AnyArray, require_known
from opsmith._typing import Array

Label: TypeAlias = int | str
# Axes with the same label have the same size. An axis with None is needed whole, and the operator
# itself checks its size or, in a result, decides it.
Axes: TypeAlias = Sequence[Label | None]


class Layout(NamedTuple):
    inputs: Mapping[str, Axes]  # An operand that is not listed is needed whole.
    outputs: Sequence[Axes] = ()  # Results that the call does not return are passed over.
    whole: Collection[Label] = ()  # Every other label may stay chunked.
    broadcast: Collection[str] = ()  # The operands that may have size 1 in place of a label's.
    trial_size: int = 0  # Of labelled axes in `try_out`; 1 where some check skips empty arrays.


def label_axes(operator: str, operands: Mapping[str, AnyArray], layout: Layout) -> dict[str, Axes]:
    """Return the labels of each operand, with None for an axis that is broadcast."""
    labelled = {name: layout.inputs.get(name, [None] * a.ndim) for name, a in operands.items()}
    for name, axes in labelled.items():
        if len(axes) != operands[name].ndim:
            raise ValueError(f"{operator}: {name} must be {len(axes)}-D, got {_shapes(operands)}")
    stretched = {
        label
        for name, axes in labelled.items()
        for label, size in zip(axes, operands[name].shape, strict=True)
        if size != 1
    }
    for name in labelled.keys() & set(layout.broadcast):
        sizes = zip(labelled[name], operands[name].shape, strict=True)
        labelled[name] = [None if n == 1 and label in stretched else label for label, n in sizes]
    for name, axes in labelled.items():
        for axis, label in enumerate(axes):
            if label is None or label in layout.whole:
                require_known(operands[name], axis, operator, name)
    return labelled


def check_sizes(
    operator: str, operands: Mapping[str, AnyArray], labelled: Mapping[str, Axes]
) -> None:
    """Require one size of each label. Unknown sizes must come in equally many chunks."""
    first: dict[Label, tuple[str, int]] = {}
    for name, axes in labelled.items():
        for axis, label in enumerate(axes):
            if label is None:
                continue
            other, other_axis = first.setdefault(label, (name, axis))
            a, b = operands[name], operands[other]
            are_unknown = math.isnan(a.shape[axis]) and math.isnan(b.shape[other_axis])
            if are_unknown and a.numblocks[axis] == b.numblocks[other_axis]:
                continue
            require_known(a, axis, operator, name)
            require_known(b, other_axis, operator, other)
            if a.shape[axis] != b.shape[other_axis]:
                raise ValueError(
                    f"{operator}: axis {axis} of {name} must be as long as axis {other_axis} of "
                    f"{other}, got {_shapes({other: b, name: a})}"
                )


def try_out(
    function: Callable[[dict[str, Array]], Any],
    operands: Mapping[str, AnyArray],
    labelled: Mapping[str, Axes],
    trial_size: int,
) -> Any:
    """Call an operator on zeros whose labelled axes are cut short.

    It raises its own errors for dtypes and options, and the results show their dtypes and sizes.
    """
    trials = {}
    for name, array in operands.items():
        sizes = zip(labelled[name], array.shape, strict=True)
        shape = [n if label is None or n < trial_size else trial_size for label, n in sizes]
        trials[name] = stand_in(shape, array.dtype)
    try:
        return function(trials)
    except (IndexError, TypeError, ValueError) as error:
        message = str(error)
        for name, trial in trials.items():
            message = message.replace(str(trial.shape), str(operands[name].shape))
        raise type(error)(message) from None


def stand_in(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    """Return zeros that take no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def _shapes(operands: Mapping[str, AnyArray]) -> str:
    return " and ".join(f"{name} of shape {array.shape}" for name, array in operands.items())
