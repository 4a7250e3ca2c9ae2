"""opsmith's special functions and norms."""

from ..entry import Operator

OPERATORS: list[Operator] = []
