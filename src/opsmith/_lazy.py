"""Recognising Dask arrays without importing Dask, and the way into `opsmith._dask`."""

import sys
from collections.abc import Callable
from typing import Any, NoReturn


class DaskArrayError(TypeError):
    """A Dask array came where a whole array is needed."""

    def _lazy_form(self, op: Callable[..., Any]) -> Callable[..., Any]:
        """Return what `@shortcut` is to call in place of `op`, which raised this error."""
        try:
            return lazy_form(op)
        except KeyError:
            raise self from None


def has_dask() -> bool:
    """Whether any Dask collection can exist yet."""
    return "dask" in sys.modules


def is_dask_array(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("dask.array"), "Array", ()))


def is_dask_collection(value: Any) -> bool:
    """Whether NumPy would run a graph to convert the value, as for a Dask array inside xarray."""
    return hasattr(type(value), "__dask_graph__") and sys.modules["dask"].is_dask_collection(value)


def refuse_dask(value: object, operator: str, name: str) -> NoReturn:
    """Raise for a value that is or holds a Dask collection."""
    if is_dask_array(value):
        raise DaskArrayError(
            f"{operator}: {name} is a Dask array, and this call has no lazy form; "
            f"pass {name}.compute(), or make the call on each block with dask.array.map_blocks"
        )
    is_list = isinstance(value, list | tuple)
    way = "dask.array.stack" if is_list else "xarray's .data or a DataFrame's .to_dask_array()"
    raise TypeError(
        f"{operator}: {name} is a {type(value).__name__} of Dask data, which would be computed "
        f"whole; compute it first, or pass one Dask array, such as {way} gives"
    )


def lazy_form(op: Callable[..., Any]) -> Callable[..., Any]:
    """Return a function with the signature of `op` that builds a graph, or raise KeyError."""
    from opsmith._dask.rules import find

    return find(op)
