"""Recognising Dask arrays without importing Dask."""

import sys
from typing import Any, NoReturn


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
        raise TypeError(
            f"{operator}: {name} is a Dask array, and this call has no lazy form; "
            f"pass {name}.compute(), or make the call on each block with dask.array.map_blocks"
        )
    is_list = isinstance(value, list | tuple)
    way = "dask.array.stack" if is_list else "xarray's .data or a DataFrame's .to_dask_array()"
    raise TypeError(
        f"{operator}: {name} is a {type(value).__name__} of Dask data, which would be computed "
        f"whole; compute it first, or pass one Dask array, such as {way} gives"
    )
