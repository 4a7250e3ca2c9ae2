from collections.abc import Callable
from typing import Any

functions: dict[str, Callable[..., Any]]
parameters: dict[str, tuple[str, ...]]

class Shortcut:
    def __init__(
        self,
        fallback: Callable[..., Any],
        packed_name: str,
        names: tuple[str, ...],
        defaults: tuple[object, ...],
        targets: bytes,
        positional: int,
        required: int,
        /,
    ) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
