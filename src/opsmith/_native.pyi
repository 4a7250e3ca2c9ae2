from collections.abc import Callable
from typing import Any

functions: dict[str, Callable[..., Any]]
parameters: dict[str, tuple[str, ...]]

def refresh() -> None:
    """Add to the two dicts what native code has registered since."""

def add_callable(name: bytes, function: Callable[..., Any], /) -> None:
    """Register a new name, under which native code calls `functions[name]`."""

def load_library(path: bytes, /) -> list[str]:
    """Register a library's functions, and return their names."""

def set_weight_type(weight_type: type, /) -> None:
    """Let its instances cross as their `_handle`."""

def use_memory_pool(largest: int, /) -> None:
    """Let NumPy allocate from the pool in this context, and refuse more than `largest` bytes."""

def release_idle_memory() -> None:
    """Free the blocks that the pool keeps for reuse."""

class Shortcut:
    def __init__(
        self,
        fallback: Callable[..., Any],
        packed_name: str | None,
        names: tuple[str, ...],
        defaults: tuple[object, ...],
        targets: bytes,
        positional: int,
        required: int,
        reordered: Callable[..., Any] | None,
        dispatch: Callable[..., Any] | None,
        /,
    ) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

# These trust their arguments. A plan is an `opsmith.kernels._cpu.Plan`.
def kernel_key(arguments: tuple[object, ...], /) -> bytes | None:
    """Return the types on which a call's plan depends, or None if they cannot be told."""

def kernel_variant(
    plan: tuple[Any, ...], arguments: tuple[object, ...], /, *options: object
) -> bytes:
    """Return the key of the program that a call needs."""

def run_kernel(plan: tuple[Any, ...], arguments: tuple[object, ...], /, *options: object) -> Any:
    """Run a checked call, whose program the plan has."""

def repeat_kernel(
    plans: dict[bytes, Any], arguments: tuple[object, ...], /, *options: object
) -> Any:
    """Run a call that has a plan and needs no copies, or return NotImplemented."""
