"""opsmith's operators that only move elements."""

from ..entry import Operator

OPERATORS: list[Operator] = []
