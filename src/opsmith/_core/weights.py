"""Prepared weights: the Python side of native/ops/weights."""

from __future__ import annotations

import math
from importlib import import_module
from typing import Any, ClassVar, NoReturn, Self, final

import numpy as np

from opsmith import _native
from opsmith._core import dispatch
from opsmith._core.aliases import Array, DTypeLike, Operand
from opsmith._core.convert import DTYPE_ERRORS, to_array
from opsmith._core.dtypes import kind_of

_PICKLE_VERSION = 1


@final
class Weight:
    """An immutable copy of a layer's weight, which `prepare` makes.

    `fully_connected`, `convolution`, `deconvolution` and `embedding` take it in place of the array.
    `np.asarray` gives the values that it stands for. Threads may share it, and it pickles.

    >>> weight = prepare([[1.0, 2.0], [3.0, 4.0]], "bfloat16")
    >>> weight
    Weight(shape=(2, 2), dtype=float32, format='bfloat16')
    >>> weight.nbytes
    8
    """

    __slots__ = ("__weakref__", "_digest", "_dtype", "_format", "_handle", "_shape")

    # Until then, no list of numbers needs to be searched for one.
    _is_in_use: ClassVar[bool] = False

    _handle: object  # The binding reads it by this name.
    _shape: tuple[int, ...]
    _dtype: np.dtype[Any]
    _format: str
    _digest: str | None

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("Weight: make one with opsmith.prepare")

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the array that was prepared."""
        return self._shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self._shape)

    @property
    def size(self) -> int:
        """The number of values."""
        return math.prod(self._shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        """The dtype of `np.asarray(weight)`, as which it counts in a call."""
        return self._dtype

    @property
    def format(self) -> str:
        """How the values are stored, by the name that `prepare` takes as its `dtype`."""
        return self._format

    @property
    def nbytes(self) -> int:
        """All the memory that it holds. This may change when a layer first uses it."""
        return int(_native.functions["npx.prepare.nbytes"](self))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("Weight: its values cannot be read without a copy")
        return np.asarray(_native.functions["npx.prepare.values"](self, None), dtype)

    def __repr__(self) -> str:
        return f"Weight(shape={self._shape}, dtype={self._dtype}, format={self._format!r})"

    def __sizeof__(self) -> int:
        return object.__sizeof__(self) + self.nbytes

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        state = self._shape, self._dtype.name, self._format, self._stored().tobytes()
        return _unpickle, (_PICKLE_VERSION, *state)

    def __dask_tokenize__(self) -> tuple[object, ...]:
        if self._digest is None:
            from hashlib import sha256

            self._digest = sha256(self._stored().data).hexdigest()
        return repr(self), self._digest

    def _stored(self) -> Array:
        """Return bytes that depend neither on the CPU nor on the layers that have used it."""
        stored: Array = _native.functions["npx.prepare.stored"](self, None)
        return stored


def prepare(weight: Operand, dtype: DTypeLike | None = None) -> Weight:
    """Return a copy of a weight that its layer packs once, and not in every call.

    Args:
        weight: The array that the layer would take, in any layout. A mapped file is read in place.
        dtype: How to store it: `'float16'`, `'bfloat16'`, `'int8'`, `'int4'` or `'float32'`, all of
            which stand for float32 values, or `'float64'`. None keeps the array's own float dtype,
            and makes float64 of integers.

    Subnormal values become 0. A finite value that `dtype` cannot hold raises ValueError.

    >>> from opsmith import npx
    >>> npx.fully_connected([[1.0, 2.0]], prepare([[3.0, 4.0], [5.0, 6.0]]))
    array([[11., 17.]])
    """
    if type(weight) is Weight and dtype is None:
        return weight
    name = None if dtype is None else _name_of(dtype)
    return _made_by("npx.prepare", to_array(weight, "prepare", "weight"), name)


def prepare_dense(matrix: Array, name: str | None = None) -> Weight:
    """Like `prepare`, but float32 goes straight to a dense layer's form, which spares a copy."""
    return _made_by("npx.prepare.dense", matrix, name)


def _made_by(function: str, array: Array, name: str | None) -> Weight:
    handle = _native.functions[function](array, name)
    if name is not None:
        return _wrap(handle, array.shape, np.dtype(name if name == "float64" else "float32"), name)
    own = np.dtype(array.dtype.type if kind_of(array.dtype) == "f" else "float64")
    return _wrap(handle, array.shape, own, own.name)


def restore(stored: Array, shape: tuple[int, ...], name: str, dtype: str = "float32") -> Weight:
    """Return the weight that has these bytes, in the format `name`."""
    handle = _native.functions["npx.prepare.restore"](
        stored, np.array(shape, np.int64), name, dtype
    )
    return _wrap(handle, shape, np.dtype(dtype), name)


def _name_of(dtype: Any) -> str:
    """Return a name for the native code to check. NumPy alone knows no bfloat16 or int4."""
    if type(dtype) is Weight:  # NumPy would take its dtype, which is not how it is stored.
        raise TypeError("prepare: dtype cannot be a Weight; pass its format")
    try:
        return str(np.dtype(dtype).name)
    except DTYPE_ERRORS as error:
        if isinstance(dtype, str):
            return dtype
        raise TypeError(
            f"prepare: dtype must be a NumPy dtype or a name such as 'bfloat16', got {dtype!r}"
        ) from error


def _wrap(handle: object, shape: tuple[int, ...], dtype: np.dtype[Any], name: str) -> Weight:
    weight = object.__new__(Weight)
    weight._handle, weight._shape, weight._dtype, weight._format = handle, shape, dtype, name
    weight._digest = None
    Weight._is_in_use = True
    return weight


def _unpickle(version: object = None, *state: Any) -> Weight:
    """Pickles name this function, so it must stay."""
    if type(version) is int and version > _PICKLE_VERSION:
        raise ValueError(
            f"Weight: this pickle has version {version}, and is newer than this opsmith, which "
            f"reads version {_PICKLE_VERSION}; upgrade opsmith"
        )
    try:
        if version != _PICKLE_VERSION or tuple(map(type, state)) != (tuple, str, str, bytes):
            raise ValueError("it must hold a version, a shape, a dtype, a format and bytes")
        shape, dtype, name, stored = state
        if not all(type(size) is int for size in shape):
            raise ValueError(f"its shape is {shape}")
        if dtype == "bfloat16":
            _teach_numpy_bfloat16()
        return restore(np.frombuffer(stored, np.uint8), shape, name, dtype)
    except (OverflowError, TypeError, ValueError) as error:
        reason = str(error).removeprefix("prepare: ")
        raise ValueError(f"Weight: this pickle is truncated or damaged: {reason}") from None


def _teach_numpy_bfloat16() -> None:
    try:
        import_module("ml_dtypes")
    except ImportError as error:
        raise ImportError(
            "Weight: this pickle stands for an array of bfloat16: pip install ml_dtypes"
        ) from error


def _refuse(value: object, operator: str, name: str) -> NoReturn:
    raise TypeError(
        f"{operator}: {name} must be an array, got a prepared Weight, which serves only as a "
        "layer's weight, on the CPU; np.asarray gives its values"
    )


_native.set_weight_type(Weight)
dispatch.register(
    dispatch.ArrayKind(
        lambda: Weight._is_in_use, lambda value: type(value) is Weight, _refuse, lambda *_: None
    )
)
