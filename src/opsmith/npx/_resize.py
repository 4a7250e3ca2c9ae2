"""Resizing by interpolation."""

__all__: list[str] = []
