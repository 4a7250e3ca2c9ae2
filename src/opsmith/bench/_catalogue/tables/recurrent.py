"""opsmith's recurrent layers."""

from ..entry import Operator

OPERATORS: list[Operator] = []
