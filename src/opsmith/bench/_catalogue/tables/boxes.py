"""opsmith's boxes and regions."""

from ..entry import Operator

OPERATORS: list[Operator] = []
