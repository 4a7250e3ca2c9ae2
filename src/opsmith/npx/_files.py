"""MXNet's files of arrays."""

__all__: list[str] = []
