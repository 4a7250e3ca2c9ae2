"""Every operator that can be timed: how to call it, on what, and how to judge its answer."""

from .entry import Operator
from .tables import (
    creation,
    dates,
    elementwise,
    fft,
    kernels,
    layers,
    linalg,
    manipulation,
    nn,
    polynomials,
    random,
    sorting,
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
    kernels,
)

OPERATORS: dict[str, Operator] = {
    operator.name: operator for table in _TABLES for operator in table.OPERATORS
}
