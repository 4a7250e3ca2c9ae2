"""Pooling over regions of interest."""

__all__: list[str] = []
