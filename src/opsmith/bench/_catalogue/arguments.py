"""What a line of the catalogue may pass to its operator, besides constants, lists and tuples."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._cases import Case, Shape
from .._worker.wire import Array


@dataclass(frozen=True)
class Draw:
    """What is known when an operand's values are drawn."""

    rng: np.random.Generator
    shape: Shape
    dtype: np.dtype[Any]
    case: Case

    @property
    def size(self) -> int:
        return math.prod(self.shape)


def first_shape(case: Case) -> Shape:
    return case.shapes[0]


def element_count(case: Case) -> int:
    return math.prod(case.shapes[0])


def axis_length(case: Case) -> int:
    return case.shapes[0][int(case.options["axis"])]


def one_along_axis(case: Case) -> Shape:
    shape = list(case.shapes[0])
    shape[case.options["axis"]] = 1
    return tuple(shape)


@dataclass(frozen=True)
class Operand:
    """An input array. Unless told otherwise it has the case's first shape, and its dtype."""

    draw: Callable[[Draw], Any]
    shape: Callable[[Case], Shape] = first_shape
    dtype: Callable[[Case], str] = lambda case: case.dtype
    has_gradient: bool = True

    @property
    def second(self) -> "Operand":
        return self.shaped(lambda case: case.shapes[1])

    @property
    def constant(self) -> "Operand":
        """The same operand, but one that backward mode does not differentiate by."""
        return replace(self, has_gradient=False)

    def shaped(self, shape: Shape | Callable[[Case], Shape]) -> "Operand":
        return replace(self, shape=shape if callable(shape) else lambda case: shape)

    def typed(self, dtype: str) -> "Operand":
        return replace(self, dtype=lambda case: dtype, has_gradient=False)

    def make(self, case: Case, rng: np.random.Generator) -> Array:
        dtype = np.dtype(self.dtype(case))
        values = self.draw(Draw(rng, self.shape(case), dtype, case))
        return np.asarray(values).astype(dtype, order="C", copy=False)


@dataclass(frozen=True)
class Derived:
    """An argument that follows from the case."""

    value: Callable[[Case], Any]


@dataclass(frozen=True)
class Positional:
    """One of the case's options, passed by position. The others are passed by keyword."""

    option: str
    default: Callable[[Case], Any] = lambda case: None


@dataclass(frozen=True)
class OnlyIf:
    """A last positional argument that only some cases pass."""

    applies: Callable[[Case], bool]
    value: Any


@dataclass(frozen=True)
class Function:
    """The library's own function of this name."""

    name: str


@dataclass(frozen=True)
class Bytes:
    """An operand's memory, as a `bytes` object."""

    operand: Operand


SHAPE = Derived(first_shape)
SIZE = Derived(element_count)
ROWS = Derived(lambda case: case.shapes[0][0])
COLUMNS = Derived(lambda case: case.shapes[0][-1])
DTYPE = Derived(lambda case: np.dtype(case.dtype))
