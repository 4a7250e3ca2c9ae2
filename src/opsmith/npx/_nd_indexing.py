"""Reading and writing elements by their coordinates."""

__all__: list[str] = []
