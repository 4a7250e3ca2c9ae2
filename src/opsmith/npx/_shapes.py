"""Operators that only change a shape, or cut an array."""

__all__: list[str] = []
