"""From an operator and a config to the engine's case."""

import operator as _operator
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np

from opsmith.bench._cases import Case, Shape
from opsmith.bench._errors import UsageError
from opsmith.bench._selection import make_case

from ._dtypes import dtype_name
from ._warnings import warn

Kind = Literal["creation", "unary", "binary", "binary_broadcast"]

# The key of a config that gives each operand its shape.
_SHAPE_KEYS: dict[Kind, tuple[str, ...]] = {
    "creation": ("shape",),
    "unary": ("shape",),
    "binary": ("shape", "shape"),
    "binary_broadcast": ("shape1", "shape2"),
}


def engine_mode(mode: str) -> str:
    if not isinstance(mode, str):
        raise TypeError(f"mode must be 'forward' or 'backward', not {mode!r}")
    if mode not in ("forward", "backward"):
        warn(f"mode {mode!r} is taken to mean 'backward'")
        return "backward"
    return mode


def to_case(
    kind: Kind, operator: str, config: Mapping[str, Any], mode: str, device: str
) -> Case | None:
    """Return the case, or None where the operator does not take this dtype or has no gradient."""
    if not isinstance(config, Mapping):
        raise TypeError(f"a config is a dict, such as get_random_size_config(), not {config!r}")
    keys = () if kind == "creation" and "stop" in config else _SHAPE_KEYS[kind]
    if absent := [key for key in dict.fromkeys(keys) if key not in config]:
        raise UsageError(
            f"run_{kind}_op_benchmark needs {' and '.join(map(repr, absent))} in its config, "
            f"but got {config!r}"
        )
    shapes = tuple(_shape(config[key]) for key in keys) or None
    dtype = dtype_name(config.get("dtype", "float32"))
    options = {
        key: value.item() if isinstance(value, np.generic) else value
        for key, value in config.items()
        if key not in (*keys, "dtype")
    }
    try:
        return make_case(operator, shapes, dtype=dtype, mode=mode, device=device, **options)
    except UsageError as error:
        if not _fits_some_dtype(operator, shapes, options):
            raise
        if mode == "forward":
            warn(str(error))
        return None


def _fits_some_dtype(
    operator: str, shapes: tuple[Shape, ...] | None, options: dict[str, Any]
) -> bool:
    for dtype in ("float64", "int64"):
        try:
            make_case(operator, shapes, dtype=dtype, **options)
        except UsageError:
            continue
        return True
    return False


def _shape(value: Any) -> Shape:
    try:
        return tuple(map(_operator.index, value if np.iterable(value) else [value]))
    except TypeError:
        raise UsageError(f"a shape is a tuple of integers, not {value!r}") from None
