"""One line of the catalogue."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._cases import Case, Options
from .._worker.templates import look_up
from .._worker.wire import Array
from .dtypes import EVERY
from .families import ARRAY, Family
from .judges.values import exact
from .options import Option
from .problem import Judge


@dataclass(frozen=True)
class Operator:
    name: str  # Under `numpy`, as `add` or `linalg.svd`, or under `npx`, as `topk` or `npx.sort`.
    args: Sequence[Any]  # See `arguments`.
    dtypes: tuple[str, ...] = EVERY
    judge: Judge = exact
    family: Family = ARRAY
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Option] = field(default_factory=dict)
    grad: bool = False  # Whether it has a backward mode, which needs one real result.
    mutates: bool = False  # Its answer is its first operand, changed in place.
    limit: int | None = None  # Suites stop at this many elements, because it is slow.
    # Brings every right answer, NumPy's too, to one form before anything is compared.
    canonical: Callable[[Case, list[Array]], list[Array]] | None = None
    # Raises UnfitCaseError for what the family and the options, each alone, cannot see.
    check: Callable[[Case], None] | None = None
    # The sets of options to run with shapes from the user, where the defaults will not do.
    presets: Callable[..., list[Options]] = lambda *shapes: [{}]
    # The number of elements, where options rather than a shape may give it.
    size_from: Callable[[Options], int | None] = lambda options: None
    # Elements in the largest array that NumPy makes, where that is far above the family's size.
    scratch: Callable[[Case], int] = lambda case: 0
    # An elementwise `npx` operator, on Python floats. It then needs no form in `_worker`: its
    # answer comes from this, and each library runs its own function of that name.
    reference: Callable[..., float] | None = None
    namespace: str = "numpy"
    group: str = "common"  # Its category, unless its name has a module.

    @property
    def category(self) -> str:
        return self.name.rpartition(".")[0] if "." in self.name and self.is_numpy else self.group

    @property
    def is_numpy(self) -> bool:
        return self.namespace == "numpy"

    @property
    def has_reference(self) -> bool:
        """Whether the installed NumPy has the operator: releases add and remove some."""
        return not self.is_numpy or look_up(np, self.name) is not None


def each(names: str, *args: Any, **fields: Any) -> list[Operator]:
    """Describe operators that differ only in name."""
    return [Operator(name, args, **fields) for name in names.split()]
