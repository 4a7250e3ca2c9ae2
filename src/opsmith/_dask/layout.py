"""From an operator's layout to the labels of a call's axes, and the sizes that Dask must know."""

import math
from collections.abc import Mapping

from opsmith._core.chunking import Axes, Label, Layout
from opsmith._core.weights import Weight
from opsmith._dask.arguments import AnyArray, require_known


def keep_weights_whole(layout: Layout, operands: Mapping[str, AnyArray]) -> Layout:
    """A prepared weight cannot be cut, and so neither can the axes that match its own."""
    weights = [name for name, operand in operands.items() if type(operand) is Weight]
    uncut = {label for name in weights for label in layout.inputs.get(name, ())}

    def relabel(axes: Axes) -> Axes:
        return [None if label in uncut else label for label in axes]

    inputs = {name: relabel(axes) for name, axes in layout.inputs.items()}
    return layout._replace(inputs=inputs, outputs=[relabel(axes) for axes in layout.outputs])


def label_axes(operator: str, operands: Mapping[str, AnyArray], layout: Layout) -> dict[str, Axes]:
    """Return the labels of each operand, with None for an axis that is broadcast."""
    labelled = {name: layout.inputs.get(name, [None] * a.ndim) for name, a in operands.items()}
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
    """Check what `describe` cannot: unknown sizes, and later the blocks that have them."""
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


def _shapes(operands: Mapping[str, AnyArray]) -> str:
    return " and ".join(f"{name} of shape {array.shape}" for name, array in operands.items())
