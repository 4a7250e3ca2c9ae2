"""opsmith's resizing."""

from ..entry import Operator

OPERATORS: list[Operator] = []
