"""The study of cliffs: each operator on awkward operands, against itself on contiguous noise."""

from .study import CliffsStudy

__all__ = ["CliffsStudy"]
