"""Turn a call's JSON templates into arguments, and its result into a list of arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from .wire import Array

_ARRAY_KINDS = "biufcmMSU"


def look_up(root: Any, name: str) -> Any:
    """Follow a dotted name such as `linalg.svd`, or return None."""
    for part in name.split("."):
        root = getattr(root, part, None)
    return root


def resolve(
    template: Any,
    inputs: Sequence[Any],
    *,
    dtype: Callable[[str], Any] = np.dtype,
    function: Callable[[str], Any] = lambda name: look_up(np, name),
    to_numpy: Callable[[Any], Array] = np.asarray,
) -> Any:
    """Return the value that a template stands for: NumPy's, unless the keywords say otherwise."""

    def visit(node: Any) -> Any:
        if isinstance(node, (list, tuple)):  # JSON has no tuples, and libraries want them.
            return tuple(map(visit, node))
        if not isinstance(node, dict):
            return node
        ((kind, value),) = node.items()
        return makers[kind](value)

    makers: dict[str, Callable[[Any], Any]] = {
        "input": inputs.__getitem__,
        "tuple": visit,
        "list": lambda items: list(visit(items)),
        "dtype": dtype,
        "function": function,
        "bytes": lambda index: to_numpy(inputs[index]).tobytes(),
    }
    return visit(template)


def resolve_arguments(
    call: Mapping[str, Any], inputs: Sequence[Any], **library: Any
) -> tuple[list[Any], dict[str, Any]]:
    """Resolve a call's `args` and `kwargs`. The keywords are those of `resolve`."""
    args = [resolve(each, inputs, **library) for each in call.get("args", ())]
    kwargs = {k: resolve(each, inputs, **library) for k, each in call.get("kwargs", {}).items()}
    return args, kwargs


def leaves(result: Any) -> list[Any]:
    """Return the values inside nested tuples, lists and dicts, in order."""
    if isinstance(result, dict):
        result = [result[key] for key in sorted(result)]  # JAX sorts the keys, so all must.
    if isinstance(result, (tuple, list)):
        return [leaf for item in result for leaf in leaves(item)]
    return [result]


def flatten(result: Any, to_numpy: Callable[[Any], Array] = np.asarray) -> list[Array]:
    """Return each of the result's leaves as an array, or raise TypeError."""
    arrays = []
    for leaf in leaves(result):
        array = to_numpy(leaf)
        if array.dtype.kind not in _ARRAY_KINDS:
            found = (
                f"NumPy {leaf.dtype} array" if isinstance(leaf, np.ndarray) else type(leaf).__name__
            )
            raise TypeError(f"the result is a {found}, not an array of numbers")
        arrays.append(array)
    return arrays
