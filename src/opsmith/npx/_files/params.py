"""The format of MXNet 1 and earlier: little-endian fields, one after another.

    file    magic u64, reserved u64, count u64, arrays, count u64 (or 0), names
    name    length u64, UTF-8
    shape   rank i32, sizes i64
    array   version u32, storage i32, [shape of the values], shape, device 2 x i32, dtype i32,
            [dtype i32 and shape of each index], values, [each index]

Only sparse arrays have the parts in brackets. Version 1 has no storage. Before it there was no
version either, and sizes were u32. A rank of 0 means a scalar in version 3, and before that an
array that was never filled, which ends at its shape.
"""

import struct
from functools import partial
from typing import IO, Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith._core.convert import MAX_RANK
from opsmith.npx._files.values import (
    BFLOAT16,
    BadFile,
    Layout,
    Pending,
    check_shape,
    read_bytes,
    read_values,
    stored_dtype,
    write_values,
)

MAGIC = struct.pack("<Q", 0x112)

_VERSION_1, _VERSION_2, _VERSION_3 = 0xF993FAC8, 0xF993FAC9, 0xF993FACA
# Each kind of storage has as many indices as its number.
_DENSE, _ROW_SPARSE, _CSR = 0, 1, 2
_CPU = 1
# In the order of MXNet's numbers for them.
_CODES = ("f4", "f8", "f2", "u1", "i4", "i1", "i8", "b1", "i2", "u2", "u4", "u8")
_DTYPES = [*(np.dtype(f"<{code}") for code in _CODES), BFLOAT16]
_UNFILLED = Pending(0, partial(np.empty, 0, np.float32))


class Checkpoint:
    """The names and the arrays of a file, found without reading any values."""

    def __init__(self, stream: IO[bytes], size: int) -> None:
        self._stream, self._size = stream, size
        _magic, _reserved, count = self._take("3Q")
        self._require(4 * count, f"{count} arrays")
        self.arrays = [self._find_array() for _ in range(count)]
        (named,) = self._take("Q")
        if named not in (0, count):
            raise BadFile(f"it claims {named} names for {count} arrays")
        self.names = [self._take_name() for _ in range(named)] if named else None
        if extra := size - stream.tell():
            raise BadFile(f"it is damaged: {extra} bytes follow the last name")

    def _require(self, count: int, what: str) -> None:
        if count > (left := self._size - self._stream.tell()):
            raise BadFile(
                f"it is truncated or damaged: {count} bytes are needed for {what}, "
                f"and {left} are left"
            )

    def _take(self, fields: str) -> tuple[int, ...]:
        return struct.unpack(f"<{fields}", read_bytes(self._stream, struct.calcsize(f"<{fields}")))

    def _take_name(self) -> str:
        (length,) = self._take("Q")
        self._require(length, "a name")
        try:
            return read_bytes(self._stream, length).decode()
        except UnicodeDecodeError as error:
            raise BadFile(f"a name is not UTF-8: {error.object!r:.80}") from None

    def _take_sizes(self, rank: int, field: str = "q") -> tuple[int, ...]:
        if not 0 <= rank <= MAX_RANK:
            raise BadFile(f"it is damaged: it claims an array of {rank} axes")
        return check_shape(self._take(f"{rank}{field}"))

    def _take_shape(self) -> tuple[int, ...]:
        (rank,) = self._take("i")
        return self._take_sizes(rank)

    def _take_dtype(self) -> np.dtype[Any]:
        (number,) = self._take("i")
        if not 0 <= number < len(_DTYPES):
            raise BadFile(f"it claims dtype number {number}, which MXNet does not have")
        return _DTYPES[number]

    def _find_array(self) -> Pending:
        (version,) = self._take("I")
        (storage,) = self._take("i") if version in (_VERSION_2, _VERSION_3) else (_DENSE,)
        if storage not in (_DENSE, _ROW_SPARSE, _CSR):
            raise BadFile(f"it claims storage type {storage}, which MXNet does not have")
        if storage != _DENSE:
            # MXNet writes the values' shape without waiting for the array, so it may be stale.
            self._take_shape()
        is_versioned = version in (_VERSION_1, _VERSION_2, _VERSION_3)
        shape = self._take_shape() if is_versioned else self._take_sizes(version, "I")
        if not shape and version != _VERSION_3:
            return _UNFILLED
        self._take("2i")  # The device that it was saved from.
        dense = Layout(shape, self._take_dtype())
        return self._skip_values(dense) if storage == _DENSE else self._find_sparse(dense, storage)

    def _find_sparse(self, dense: Layout, storage: int) -> Pending:
        indices = []
        for _ in range(storage):
            dtype, shape = self._take_dtype(), self._take_shape()
            if len(shape) != 1 or dtype.kind != "i" or len(dense.shape) < storage:
                raise _bad_indices(dense.shape)
            indices.append(Layout(shape, dtype))
        values = Layout(check_shape(indices[-1].shape + dense.shape[storage:]), dense.dtype)
        parts = [self._skip_values(layout) for layout in (values, *indices)]
        return Pending(dense.loaded_bytes, partial(_make_dense, dense.shape, parts))

    def _skip_values(self, layout: Layout) -> Pending:
        self._require(layout.stored_bytes, f"an array of shape {layout.shape}")
        start = self._stream.tell()
        self._stream.seek(start + layout.stored_bytes)
        return Pending(layout.loaded_bytes, partial(self._read_at, start, layout))

    def _read_at(self, start: int, layout: Layout) -> Array:
        self._stream.seek(start)
        return read_values(self._stream, layout)


def _make_dense(shape: tuple[int, ...], parts: list[Pending]) -> Array:
    values, *indices = (part.read() for part in parts)
    if values.size == 0:
        return np.zeros(shape, values.dtype)
    if len(indices) == _CSR:
        starts, columns = indices
        if len(shape) != 2 or len(starts) != shape[0] + 1:
            raise _bad_indices(shape)
        if starts[0] != 0 or starts[-1] != len(columns) or np.any(starts[1:] < starts[:-1]):
            raise _bad_indices(shape)
        indices = [np.repeat(np.arange(shape[0]), np.diff(starts)), columns]
    for index, size in zip(indices, shape, strict=False):
        if index.min() < 0 or int(index.max()) >= size:
            raise _bad_indices(shape)
    dense = np.zeros(shape, values.dtype)
    dense[tuple(indices)] = values
    return dense


def _bad_indices(shape: tuple[int, ...]) -> BadFile:
    return BadFile(f"it is damaged: a sparse array's indices do not fit its shape, {shape}")


def write(stream: IO[bytes], arrays: list[Array]) -> None:
    """Write dense arrays without names."""
    stream.write(MAGIC + struct.pack("<2Q", 0, len(arrays)))
    for array in arrays:
        stream.write(
            struct.pack(f"<I2i{array.ndim}q", _VERSION_3, _DENSE, array.ndim, *array.shape)
        )
        stream.write(struct.pack("<3i", _CPU, 0, _DTYPES.index(stored_dtype(array))))
        write_values(stream, array)
    stream.write(struct.pack("<Q", 0))
