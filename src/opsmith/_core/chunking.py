"""How the axes of an operator's operands and results relate, and so which may stay chunked.

A rule takes the operands that are not None, and the options, which have all passed the operator's
checks. It may drop an operand, or change an option, that would not suit a single block.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from opsmith._core.aliases import Arguments

Label: TypeAlias = int | str
# Axes with the same label have the same size, and are cut alike. One with None is needed whole.
Axes: TypeAlias = Sequence[Label | None]


class Layout(NamedTuple):
    inputs: Mapping[str, Axes]  # An operand that is not listed is needed whole.
    outputs: Sequence[Axes] = ()  # Results that the call does not return are passed over.
    whole: Collection[Label] = ()  # Every other label may stay chunked.
    broadcast: Collection[str] = ()  # The operands that may have size 1 in place of a label's.
    is_flat: bool = False  # Whether the axes are those of the operands once flattened.


ChunkRule: TypeAlias = Callable[[Arguments, Arguments], Layout]


def elementwise(operands: Arguments, options: Arguments) -> Layout:
    axes = range(operands["data"].ndim)
    return Layout({"data": axes}, [axes])


def own_graph(operands: Arguments, options: Arguments) -> Layout:
    """For an operator whose graph `_dask` builds with no labels."""
    return Layout({})


def axis_of(array: Any, axis: Any) -> int:
    """Return an axis counted from the first. None is the last."""
    return int(-1 if axis is None else axis) % int(array.ndim)


def only(array: Any, *chunked: int) -> Axes:
    return [axis if axis in chunked else None for axis in range(array.ndim)]


def all_but(array: Any, whole: int) -> Axes:
    return [None if axis == whole else axis for axis in range(array.ndim)]


def per_row(operand: Any, data: Any, axis: int) -> Axes:
    """Return the axes of an operand shaped like `data`, with `axis` removed or of size 1."""
    if operand is not None and operand.ndim == data.ndim:
        return all_but(data, axis)
    return [other for other in range(data.ndim) if other != axis]
