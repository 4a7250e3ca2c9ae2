"""The slow path of a packed call: arguments that are not NumPy arrays or built-in values.

The binding calls these by name, with the operator's and the parameter's names for the errors.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith._core.described import Described
from opsmith._core.dispatch import KINDS
from opsmith._core.dtypes import is_bfloat16, kind_of
from opsmith._core.tensors import from_tensor, is_tensor, writable_view

MAX_RANK = 64
_MAX_LIST_LENGTH = 1024
# NumPy parses parts of a dtype's name as Python.
DTYPE_ERRORS = (TypeError, ValueError, SyntaxError, OverflowError)


def to_array(value: Any, operator: str, name: str) -> Array:
    """Return an input as a plain array, without a copy where it has memory of its own."""
    if _holds_mask(value):
        raise TypeError(
            f"{operator}: {name} is a masked array, and its mask would be ignored; "
            f"pass {name}.filled(value) instead"
        )
    refuse_other_kinds(value, operator, name)
    if (tracer := sys.modules.get("autograd.tracer")) and holds(value, tracer.isbox):
        raise TypeError(
            f"{operator}: autograd is tracing {name}, and no gradient would flow; "
            "call the operators of opsmith.autograd.npx instead"
        )
    if _holds_instance(value, "jax.core", "Tracer"):
        raise TypeError(
            f"{operator}: JAX is tracing {name}, which has no values yet; "
            "inside jax.jit, make the call through jax.pure_callback"
        )
    if is_tensor(value):
        return from_tensor(value, operator, name)
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{operator}: {name} is not an array: {error}") from error
    except (TypeError, RuntimeError) as error:
        raise TypeError(f"{operator}: {name} is not an array: {error}") from error
    except MemoryError as error:
        raise MemoryError(f"{operator}: no memory to make an array of {name}") from error


def refuse_other_kinds(value: object, operator: str, name: str) -> None:
    """Raise for a value that is or holds a Dask array or one on a device."""
    for kind in KINDS:
        if kind.is_loaded() and holds(value, kind.matches):
            kind.refuse(value, operator, name)


def to_input(value: Any, operator: str, name: str) -> Any:
    """Return a plain array, or a description as it is."""
    if type(value) is np.ndarray or type(value) is Described:
        return value
    return to_array(value, operator, name)


def to_list(value: object, operator: str, name: str) -> tuple[Any, ...]:
    """Return the arrays of a list, still to be converted."""
    if not isinstance(value, list | tuple):
        raise TypeError(f"{operator}: {name} must be a list of arrays, got {type(value).__name__}")
    if len(value) > _MAX_LIST_LENGTH:
        raise ValueError(
            f"{operator}: {name} must have 0 to {_MAX_LIST_LENGTH} arrays, got {len(value)}"
        )
    return tuple(value)


def to_out(value: Any, operator: str, name: str) -> Array:
    """Return `out` itself, if every element of it can be written."""
    if not isinstance(value, np.ndarray) or _holds_mask(value):
        raise TypeError(
            f"{operator}: {name} must be a NumPy array without a mask, got {type(value).__name__}"
        )
    _check_writable(value, operator, name)
    return value


def check_fit(out: Any, shape: tuple[int, ...], dtype: np.dtype[Any], operator: str) -> None:
    """Require that a NumPy or device array can take a result that Python code computes."""
    if tuple(out.shape) != shape:
        raise ValueError(f"{operator}: out has shape {out.shape}, but the result has shape {shape}")
    if out.dtype.newbyteorder("=") != dtype:
        raise TypeError(f"{operator}: out has dtype {out.dtype}, but the result has dtype {dtype}")


def to_state(value: Any, operator: str, name: str) -> Any:
    """Return a view through which the caller's own floats can be updated."""
    # Only a tensor with an in-place method promises that writing to it is allowed.
    if not (isinstance(value, np.ndarray | Described) or hasattr(value, "copy_")):
        raise TypeError(
            f"{operator}: {name} is updated in place, so it must be a NumPy array, "
            f"got {type(value).__name__}"
        )
    array = (writable_view if is_tensor(value) else to_input)(value, operator, name)
    if kind_of(array.dtype) != "f":
        raise TypeError(
            f"{operator}: {name} is updated in place, so it must hold floats, got {array.dtype}"
        )
    if type(array) is not Described:
        _check_writable(array, operator, name)
    return array


def to_float_dtype(value: Any, operator: str, name: str) -> np.dtype[Any]:
    """Return the dtype that `value` names."""
    message = f"{operator}: {name} must be float16, bfloat16, float32 or float64, got {value!r}"
    try:
        dtype: np.dtype[Any] = np.dtype(value)
    except DTYPE_ERRORS as error:
        raise TypeError(message) from error
    if dtype.char not in "efd" and not is_bfloat16(dtype):
        raise TypeError(message)
    return dtype


def to_builtin(value: Any, operator: str, name: str) -> object:
    """Return an option as a built-in number or tuple of integers; anything else as it came."""
    if name == "pad" and (pairs := _to_pairs(value, operator)):
        return pairs
    if (
        isinstance(value, np.ndarray | np.generic)
        and kind_of(value.dtype) in "biuf"
        and value.ndim < 2
    ):
        # Data in an option's place may be far too long for a list.
        value = np.asarray(value)[:MAX_RANK].tolist() if value.ndim else value.tolist()
    if isinstance(value, list | tuple | range):
        if not all(is_integer(entry) for entry in value[:MAX_RANK]):
            raise TypeError(f"{operator}: {name} cannot be {value!r}: the entries must be integers")
        return tuple(int(entry) for entry in value[:MAX_RANK])
    return int(value) if is_integer(value) else value


def _to_pairs(pad: Any, operator: str) -> tuple[tuple[int, ...], ...]:
    """Return `(before, after)` for each axis, or nothing if `pad` is not nested."""

    def is_row(value: object) -> bool:
        return isinstance(value, list | tuple) or (type(value) is np.ndarray and value.ndim > 0)

    if not is_row(pad) or not any(map(is_row, pad[:MAX_RANK])):
        return ()
    pairs = [entry if is_row(entry) else (entry, entry) for entry in pad[:MAX_RANK]]
    if not all(len(pair) == 2 and all(map(is_integer, pair)) for pair in pairs):
        raise TypeError(
            f"{operator}: pad cannot be {pad!r}: the entries must be integers, or pairs of them"
        )
    return tuple(tuple(map(int, pair)) for pair in pairs)


def may_overlap_itself(array: Any) -> bool:
    """Whether two elements of a NumPy or device array might share memory."""
    axes = sorted(
        (abs(stride), size)
        for stride, size in zip(array.strides, array.shape, strict=True)
        if size > 1 and array.size
    )
    # Sufficient for distinct elements, and true of every array that slicing and transposing make.
    reach = array.dtype.itemsize
    for stride, size in axes:
        if stride < reach:
            return True
        reach += stride * (size - 1)
    return False


def is_integer(value: object) -> bool:
    """Python counts a bool as an integer, and NumPy a time span."""
    return isinstance(value, int | np.integer) and not isinstance(value, bool | np.timedelta64)


def _holds_mask(value: object) -> bool:
    return _holds_instance(value, "numpy.ma", "MaskedArray")


def _holds_instance(value: object, module: str, name: str) -> bool:
    # None exists before its module is loaded.
    kind = getattr(sys.modules.get(module), name, None)
    return kind is not None and holds(value, lambda entry: isinstance(entry, kind))


def holds(value: object, matches: Callable[[object], bool], depth: int = 0) -> bool:
    """Whether the value matches, or anything in its nested lists does."""
    if not isinstance(value, list | tuple):
        return matches(value)
    if depth == MAX_RANK or set(map(type, value)) <= {int, float}:
        return False
    return any(holds(entry, matches, depth + 1) for entry in value)


def _check_writable(array: Array, operator: str, name: str) -> None:
    if array.flags.c_contiguous and array.flags.writeable:
        return
    if not array.flags.writeable:
        raise ValueError(f"{operator}: {name} is written to, but it is read-only")
    if may_overlap_itself(array):
        raise ValueError(f"{operator}: {name} is written to, but its elements overlap")
