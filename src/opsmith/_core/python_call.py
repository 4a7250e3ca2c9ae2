"""For an operator written in Python, what the binding does for a native one.

It converts and checks the arguments, describes the result if an operand is `Described`, and
honours `out`. An operator makes all its checks on shapes and options, and reads elements only in
the function that it hands to `result` or `fill`.
"""

import math
import reprlib
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn, cast

import numpy as np

from opsmith._core.aliases import Array, Shape
from opsmith._core.convert import DTYPE_ERRORS, MAX_RANK, check_fit, is_integer, to_input, to_out
from opsmith._core.described import Described
from opsmith._core.dtypes import as_floats, is_real, kind_of, promote, working_dtype


class PythonCall:
    """One call. Each method takes an argument and its name, which errors give."""

    __slots__ = ("_operands", "dtype", "is_described", "operator")

    dtype: np.dtype[Any]  # Of the results, once `floats` has promoted the operands.

    def __init__(self, operator: str) -> None:
        self.operator = operator
        self.is_described = False
        self._operands: list[Array] = []

    def refuse(self, message: str, error: type[Exception] = ValueError) -> NoReturn:
        raise error(f"{self.operator}: {message}")

    def array(self, value: Any, name: str) -> Any:
        """Return an operand with its own dtype and strides, in this machine's byte order."""
        array = to_input(value, self.operator, name)
        dtype = array.dtype
        if not is_real(dtype):
            self.refuse(
                f"{name} has dtype {dtype}, but only bool, integers, float16, bfloat16, float32 "
                "and float64 are supported",
                TypeError,
            )
        if type(array) is Described:
            self.is_described = True
            return Described(array.shape, dtype.newbyteorder("="))
        self._operands.append(array)
        return array if dtype.isnative else array.astype(dtype.newbyteorder("="))

    def floats(self, **operands: Any) -> list[Any]:
        """Return operands as contiguous arrays of the one dtype to compute in, and set `dtype`."""
        arrays = [self.array(value, name) for name, value in operands.items()]
        self.dtype = promote(*(array.dtype for array in arrays))
        working = working_dtype(self.dtype)
        if self.is_described:
            return [Described(array.shape, working) for array in arrays]
        try:
            return [as_floats(array, working) for array in arrays]
        except MemoryError as error:  # It would name the cast, and not this operator.
            self.refuse(f"no memory to convert {', '.join(operands)} ({error})", MemoryError)

    def indices(self, value: Any, name: str) -> Any:
        """Return an operand of indices or lengths, for `whole_numbers` to read."""
        array = self.array(value, name)
        if array.dtype.kind == "b":
            self.refuse(f"{name} must hold integers or floats, got bool", TypeError)
        return array

    def whole_numbers(self, array: Array, name: str) -> tuple[Array, int, int]:
        """Return elements truncated to int64, and the true lowest and highest, to be checked."""
        with np.errstate(invalid="ignore"):
            numbers = array.astype(np.int64, "C", copy=False)
        if not array.size:
            return numbers, 0, 0
        exact = array.astype(np.float64) if kind_of(array.dtype) == "f" else array
        lowest, highest = exact.min().item(), exact.max().item()
        for extreme in (lowest, highest):
            if not math.isfinite(extreme):
                self.refuse(f"{name} holds {extreme}, which is no whole number")
        return numbers, int(lowest), int(highest)

    def integer(self, value: Any, name: str, least: int | None = None) -> int:
        number = value
        if not _is_plain_integer(number):
            if not is_integer(number := _unwrapped(value)):
                self._reject(value, name, "an integer")
            if not _is_plain_integer(int(number)):
                self._reject(value, name, "an integer of 64 bits", ValueError)
        if least is not None and number < least:
            self._reject(value, name, f"at least {least}", ValueError)
        return int(number)

    def entries(self, value: Any, name: str, most: int = MAX_RANK) -> Sequence[Any]:
        """Return the entries of a tuple or the like, unchecked. Anything else is one entry."""
        is_vector = isinstance(value, np.ndarray) and value.ndim == 1
        if not (is_vector or isinstance(value, tuple | list | range)):
            return (value,)
        if len(entries := value[: most + 1]) > most:
            self.refuse(f"{name} must have at most {most} entries, got more")
        return list(entries)

    def integers(self, value: Any, name: str, most: int = MAX_RANK) -> tuple[int, ...]:
        if type(value) is tuple and len(value) <= most and all(map(_is_plain_integer, value)):
            return value
        label = f"each entry of {name}"
        return tuple([self.integer(entry, label) for entry in self.entries(value, name, most)])

    def number(self, value: Any, name: str) -> float:
        """Return a float as it is, and an integer as an int, with all its digits."""
        number = _unwrapped(value)
        if isinstance(number, float):
            return number
        if not is_integer(number):
            self._reject(value, name, "a number")
        return self.integer(value, name)

    def scalar(self, value: Any, name: str, dtype: np.dtype[Any]) -> Array:
        """Return a number in `dtype`. A float dtype rounds it, and any other must hold it."""
        number = _unwrapped(value)
        if not isinstance(number, int | float):
            self._reject(value, name, "a number")
        with suppress(OverflowError, ValueError), np.errstate(all="ignore"):
            if kind_of(dtype) == "f":
                return np.array(float(number)).astype(dtype)
            if (result := np.array(int(number), dtype)).item() == number:
                return result
        self._reject(value, name, f"a number that {dtype} holds", ValueError)

    def named_dtype(self, value: Any, name: str) -> np.dtype[Any]:
        with suppress(*DTYPE_ERRORS, RecursionError):
            if value is not None and is_real(dtype := np.dtype(value)):
                return cast("np.dtype[Any]", dtype.newbyteorder("="))
        self._reject(value, name, "the dtype of bool, an integer or a float")

    def flag(self, value: Any, name: str) -> bool:
        if type(value) is bool:
            return value
        number = _unwrapped(value)
        if type(number) not in (bool, int) or number not in (0, 1):
            self._reject(value, name, "True or False")
        return bool(number)

    def choice(self, value: Any, name: str, choices: Sequence[str]) -> str:
        if not isinstance(value, str):
            self._reject(value, name, "a string")
        if value not in choices:
            self._reject(value, name, f"one of {', '.join(map(repr, choices))}", ValueError)
        return value

    def axis(self, value: Any, name: str, array: Any, array_name: str = "data") -> int:
        """Return an axis of an operand, counted from the first."""
        axis = self.integer(value, name)
        if not -array.ndim <= axis < array.ndim:
            self.refuse(
                f"{name} {axis} is out of bounds for {array_name} of shape {array.shape}",
                np.exceptions.AxisError,
            )
        return int(axis % array.ndim)

    def axes(self, value: Any, name: str, array: Any, array_name: str = "data") -> tuple[int, ...]:
        """Return distinct axes of an operand, in the order given."""
        given = self.integers(value, name)
        axes = tuple(self.axis(axis, name, array, array_name) for axis in given)
        if len(set(axes)) < len(axes):
            self._reject(value, name, "distinct axes", ValueError)
        return axes

    def result(self, shape: Shape, dtype: Any, out: Any, compute: Callable[[], Any]) -> Array:
        """Return the new array that `compute` makes, cast to `dtype`. NumPy warns of nothing."""
        dtype = self._check_result(shape, dtype, out)
        if self.is_described:
            return _described(shape, dtype)
        try:
            with np.errstate(all="ignore"):
                result = np.asarray(compute())
                if result.dtype != dtype:
                    result = as_floats(result, dtype)
        except MemoryError as error:
            self._lack_memory(shape, error)
        return _delivered(result, out)

    def fill(self, shape: Shape, dtype: Any, out: Any, write: Callable[[Array], object]) -> Array:
        """Return the result once `write` has set each of its elements.

        It gets a contiguous array that overlaps no operand, which is `out` itself where that will
        do. So it must raise before it writes.
        """
        dtype = self._check_result(shape, dtype, out)
        if self.is_described:
            return _described(shape, dtype)
        if out is not None and self._can_write_to(out):
            write(out)
            return cast("Array", out)
        try:
            result = np.empty(shape, dtype)
            write(result)
        except MemoryError as error:
            self._lack_memory(shape, error)
        return _delivered(result, out)

    def view(self, array: Any, shape: Shape, out: Any) -> Array:
        """Return an operand in another shape: read-only, and in its own memory if strides allow."""
        self._check_result(shape, array.dtype, out)
        if self.is_described:
            return _described(shape, array.dtype)
        try:
            result = array.reshape(shape)
        except MemoryError as error:
            self._lack_memory(shape, error)
        result.setflags(write=False)
        return _delivered(result, out)

    def _check_result(self, shape: Shape, dtype: Any, out: Any) -> np.dtype[Any]:
        wanted: np.dtype[Any] = np.dtype(dtype)
        if len(shape) > MAX_RANK or math.prod(filter(None, shape)) * wanted.itemsize > sys.maxsize:
            self.refuse(f"a result of shape {shape} is too large for any array")
        if out is not None and not self.is_described:
            check_fit(to_out(out, self.operator, "out"), shape, wanted, self.operator)
        return wanted

    def _can_write_to(self, out: Array) -> bool:
        is_plain = type(out) is np.ndarray and out.flags.carray and out.dtype.isnative
        return is_plain and not any(np.may_share_memory(out, each) for each in self._operands)

    def _lack_memory(self, shape: Shape, error: MemoryError) -> NoReturn:
        self.refuse(f"no memory to compute a result of shape {shape} ({error})", MemoryError)

    def _reject(
        self, value: Any, name: str, wanted: str, error: type[Exception] = TypeError
    ) -> NoReturn:
        self.refuse(f"{name} must be {wanted}, got {reprlib.repr(value)}", error)


def _is_plain_integer(value: object) -> bool:
    return type(value) is int and -(2**63) <= value < 2**63


def _unwrapped(value: Any) -> Any:
    """Return a NumPy scalar or a 0-d array as a built-in number, and anything else as it is."""
    is_plain = type(value) is np.ndarray or isinstance(value, np.generic)
    return value.item() if is_plain and not value.ndim and is_real(value.dtype) else value


def _described(shape: Shape, dtype: np.dtype[Any]) -> Array:
    """Operators are annotated for their users, who never get a description."""
    return cast("Array", Described(shape, dtype))


def _delivered(result: Array, out: Array | None) -> Array:
    if out is None:
        return result
    np.copyto(out, result)  # It copies first where the two overlap.
    return out
