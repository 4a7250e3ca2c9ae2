"""Special functions, and those with a straight-through gradient."""

__all__: list[str] = []
