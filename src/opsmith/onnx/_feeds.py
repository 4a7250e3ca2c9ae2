"""Check what a caller feeds against the model's declarations, on which the passes rely."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith._core.convert import to_array
from opsmith.onnx._ir.dtypes import dtype_of
from opsmith.onnx._loading.types import Type
from opsmith.onnx._nodes.memory import copied


class InvalidArgument(ValueError, TypeError):
    """A feed or an output's name that does not suit the model."""


class _Input:
    __slots__ = ("declared", "dtype", "last_shape", "name")

    def __init__(self, name: str, declared: Type) -> None:
        self.name, self.declared = name, declared
        # A tensor of numbers like the last that passed needs no more checks.
        self.dtype: np.dtype[Any] | None = None
        self.last_shape: tuple[int, ...] | None = None
        if declared.kind == "tensor" and declared.code and dtype_of(declared.code).kind != "O":
            self.dtype = dtype_of(declared.code)

    def convert(self, given: Any) -> Any:
        value = _convert(given, self.declared, f"input {self.name!r}")
        if self.dtype is not None:
            self.last_shape = value.shape
        return value


class Feeds:
    """It gives the program clean, read-only arrays, so no node or result can change a caller's."""

    def __init__(self, inputs: Mapping[str, Type]) -> None:
        self._declared = inputs
        self._inputs = [_Input(name, declared) for name, declared in inputs.items()]

    def __call__(self, feed: Mapping[str, Any]) -> list[Any]:
        if feed.keys() != self._declared.keys():
            feed = self._completed(feed)
        values = []
        for each in self._inputs:
            x = feed[each.name]
            if type(x) is np.ndarray and x.shape == each.last_shape and x.dtype == each.dtype:
                flags = x.flags
                if flags.c_contiguous and flags.aligned:
                    x = x.view()
                    x.setflags(write=False)
                    values.append(x)
                    continue
            values.append(each.convert(x))
        return values

    def _completed(self, feed: Mapping[str, Any]) -> Mapping[str, Any]:
        optional = {name: None for name, each in self._declared.items() if each.kind == "optional"}
        completed = {**optional, **feed}
        faults = []
        if unknown := [name for name in completed if name not in self._declared]:
            faults.append(f"the model has no input {_listed(unknown)}")
        if missing := [name for name in self._declared if name not in completed]:
            faults.append(f"the feed is missing the input {_listed(missing)}")
        if faults:
            inputs = _listed(self._declared) or "none"
            raise InvalidArgument(f"run: {', and '.join(faults)}; its inputs are {inputs}")
        return completed


def _listed(names: Any) -> str:
    return ", ".join(map(repr, names))


def _convert(given: Any, declared: Type, what: str) -> Any:
    inner = declared.inner or Type()
    if declared.kind == "optional":
        return None if given is None else _convert(given, inner, what)
    if declared.kind == "seq" or (not declared.kind and _is_list_of_arrays(given)):
        if not isinstance(given, list | tuple):
            raise InvalidArgument(f"run: {what} must be a list, got {type(given).__name__}")
        # As in ONNX Runtime, the shapes within a sequence go unchecked.
        inner = inner._replace(shape=None)
        return [_convert(each, inner, f"item {at} of {what}") for at, each in enumerate(given)]
    if declared.kind == "map":
        if not isinstance(given, Mapping):
            raise InvalidArgument(f"run: {what} must be a dict, got {type(given).__name__}")
        return dict(given)
    array = _typed(given, declared, what)
    _check_shape(array.shape, declared.shape, what)
    flags = array.flags
    array = array.view() if flags.c_contiguous and flags.aligned else copied(array)
    array.setflags(write=False)
    return array


def _is_list_of_arrays(given: Any) -> bool:
    return isinstance(given, list) and all(isinstance(each, np.ndarray) for each in given)


def _typed(given: Any, declared: Type, what: str) -> Array:
    """An array must have the declared dtype. Python's lists and numbers have none, and take it."""
    if given is None:
        raise InvalidArgument(f"run: {what} must be a {str(declared) or 'tensor'}, got None")
    array = given if type(given) is np.ndarray else to_array(given, "run", what)
    is_text = array.dtype.kind in "OSUT"
    own = np.dtype(object) if is_text else array.dtype.newbyteorder("=")
    wanted = dtype_of(declared.code) if declared.code else own
    if wanted.kind == "O" and (is_text or not array.size):
        return _strings(array, what)
    if own == wanted:
        return array if array.dtype.isnative else array.astype(wanted)
    is_untyped = isinstance(given, list | tuple) or type(given) in (bool, int, float)
    if is_untyped and array.dtype.kind in "biuf" and wanted.kind != "O":
        converted = array.astype(wanted)
        if wanted.kind not in "biu" or np.array_equal(converted, array):
            return converted
        raise InvalidArgument(f"run: {what} holds numbers that its dtype, {wanted}, cannot")
    raise InvalidArgument(
        f"run: {what} must have the dtype {'str' if wanted.kind == 'O' else wanted}, "
        f"as the model declares {declared}, got {array.dtype}"
    )


def _strings(array: Array, what: str) -> Array:
    texts = []
    for each in array.ravel().tolist():
        if not isinstance(each, str | bytes):
            raise InvalidArgument(f"run: {what} must hold strings, got {type(each).__name__}")
        texts.append(str(each) if isinstance(each, str) else each.decode(errors="surrogateescape"))
    return np.array(texts, object).reshape(array.shape)


def _check_shape(got: tuple[int, ...], wanted: tuple[Any, ...] | None, what: str) -> None:
    if wanted is None:
        return
    if len(got) != len(wanted):
        raise InvalidArgument(
            f"run: {what} must have rank {len(wanted)}, as in the shape {list(wanted)}, "
            f"got the shape {got}"
        )
    for axis, size in enumerate(wanted):
        if type(size) is int and size != got[axis]:
            raise InvalidArgument(
                f"run: {what} must have size {size} on axis {axis}, as in the shape "
                f"{list(wanted)}, got the shape {got}"
            )
