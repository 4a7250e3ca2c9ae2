"""Bounding boxes."""

__all__: list[str] = []
