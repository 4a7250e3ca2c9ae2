"""Every operator that can be timed: how to call it, on what, and how to judge its answer."""

from .entry import Operator
from .tables import (
    boxes,
    creation,
    dates,
    elementwise,
    fft,
    kernels,
    layers,
    linalg,
    losses,
    manipulation,
    nn,
    polynomials,
    random,
    recurrent,
    resizing,
    shapes,
    sorting,
    special,
    statistics,
)

_TABLES = (
    elementwise,
    statistics,
    sorting,
    creation,
    manipulation,
    polynomials,
    dates,
    linalg,
    fft,
    random,
    nn,
    layers,
    recurrent,
    shapes,
    special,
    boxes,
    resizing,
    losses,
    kernels,
)

OPERATORS: dict[str, Operator] = {
    operator.name: operator for table in _TABLES for operator in table.OPERATORS
}
