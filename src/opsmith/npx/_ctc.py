"""Connectionist temporal classification."""

__all__: list[str] = []
