"""opsmith's losses."""

from ..entry import Operator

OPERATORS: list[Operator] = []
