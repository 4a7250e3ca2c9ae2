"""From a TensorProto, in any of its encodings, to an array."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from opsmith._core.aliases import Array
from opsmith.onnx._ir.dtypes import dtype_of
from opsmith.onnx._loading.files import Buffer, File, Source
from opsmith.onnx._loading.protos import Proto, TensorProto
from opsmith.onnx._loading.wire import LFS_POINTER, SPAN

# All of a model's tensors may take this much, beyond `_MOST_GROWTH` times its files' sizes.
MAX_UNBACKED_BYTES = 1 << 30
_MOST_GROWTH = 8  # A small int64 takes one byte of a file.
_MAX_RANK = 64  # NumPy's.

_STRING, _BOOL = 8, 9
# By element type: the bits of those under a byte, and the field and dtype of those not in int32s.
_BITS = {21: 4, 22: 4, 23: 4, 25: 2, 26: 2, 27: 6, 28: 6}
_FIELDS = {
    1: ("float_data", "f4"),
    7: ("int64_data", "i8"),
    11: ("double_data", "f8"),
    12: ("uint64_data", "u4"),
    13: ("uint64_data", "u8"),
    14: ("float_data", "f4"),
    15: ("double_data", "f8"),
}


class Tensors:
    """It reads one model's tensors, and allocates nothing on the word of their dims alone."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._allowance = MAX_UNBACKED_BYTES + _MOST_GROWTH * source.model.size
        self._files = {source.model}
        # Tied weights may share their external data, and a function's calls share its constants.
        self._spans: dict[tuple[Buffer | File, int, int], Array] = {}

    def read(self, proto: Proto, name: str) -> Array:
        """Take a TensorProto or a SparseTensorProto."""
        try:
            return self._dense(proto) if isinstance(proto, TensorProto) else self._sparse(proto)
        except (ValueError, NotImplementedError, FileNotFoundError, MemoryError) as error:
            kind = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
            raise kind(f"tensor {name!r}: {error}") from None

    def _dense(self, proto: Proto) -> Array:
        code, shape = proto.data_type, _shape(proto)
        if not code:
            raise ValueError("it has no element type")
        if proto.HasField("segment"):
            raise NotImplementedError("opsmith cannot read a tensor that is stored in segments")
        dtype, count = dtype_of(code), math.prod(shape)
        if code == _STRING:
            _check_size(len(proto.string_data), count, "strings", shape)
            return strings(proto.string_data).reshape(shape)
        bits = _BITS.get(code, 8 * dtype.itemsize)
        size = (count * bits + 7) // 8
        if proto.external_data or proto.data_location == TensorProto.EXTERNAL:
            data = self._elsewhere(proto, size, shape)
        elif raw := proto.raw_data:
            data = np.frombuffer(raw, np.uint8)
        else:
            data = _from_numbers(proto, dtype)
            if bits == 6:  # Unlike the narrower ones, these take an int32 each.
                data, bits, size = data & 0x3F, 8, count
        _check_size(data.size, size, "bytes", shape)
        if bits < 8:
            self._spend(count)
            data = _unpacked(data, bits)[:count]
        elif code == _BOOL:
            self._spend(count)
            data = data != 0
        array: Array = data.view(dtype).reshape(shape)
        if not array.flags.aligned:
            self._spend(size)
            return array.copy()
        return array

    def _elsewhere(self, proto: Proto, size: int, shape: tuple[int, ...]) -> Array:
        entries = {entry.key: str(entry.value) for entry in proto.external_data}
        if proto.data_location == TensorProto.EXTERNAL:
            file, start, length = self._external_span(entries, size)
        elif SPAN in entries:
            field, *numbers = entries[SPAN].split()
            if field not in ("raw_data", _FIELDS.get(proto.data_type, [None])[0]):
                raise ValueError(f"its element type cannot be stored in {field}")
            file, (start, length) = self._source.model, map(int, numbers)
        else:
            raise ValueError("it names external data, but its data_location is not EXTERNAL")
        _check_size(length, size, "bytes", shape)
        if not 0 <= start <= file.size - size:
            name = entries.get("location", "the model")
            raise ValueError(
                f"it needs bytes {start} to {start + size} of {name!r}, which has {file.size}; "
                "the file may be truncated"
            )
        if (file, start, size) not in self._spans:
            self._spend(size)
            self._spans[file, start, size] = file.array(start, size)
        return self._spans[file, start, size]

    def _external_span(self, entries: dict[str, str], size: int) -> tuple[Buffer | File, int, int]:
        if not (location := entries.get("location")):
            raise ValueError("its external data has no location")
        file = self._source.external(location)
        if file not in self._files:
            if file.read(0, len(LFS_POINTER)) == LFS_POINTER:
                raise ValueError(f"{location!r} is a Git LFS pointer; run `git lfs pull`")
            self._files.add(file)
            self._allowance += _MOST_GROWTH * file.size
        return file, int(entries.get("offset", 0)), int(entries.get("length", 0)) or size

    def _sparse(self, proto: Proto) -> Array:
        shape, values = _shape(proto), self._dense(proto.values)
        count = math.prod(shape)
        self._spend(count * values.itemsize)
        dense = (
            np.full(count, "", object) if values.dtype == object else np.zeros(count, values.dtype)
        )
        if values.size:
            dense[_positions(self._dense(proto.indices), values.size, shape)] = values.ravel()
        return dense.reshape(shape)

    def _spend(self, size: int) -> None:
        if size > self._allowance:
            raise ValueError(
                f"its {size} bytes are too large: a model's tensors may take at most "
                f"{MAX_UNBACKED_BYTES >> 30} GiB more than {_MOST_GROWTH} times its files' size"
            )
        self._allowance -= size


def strings(encoded: Any) -> Array:
    return np.array([each.decode(errors="surrogateescape") for each in encoded], object)


def _shape(proto: Proto) -> tuple[int, ...]:
    shape = tuple(proto.dims[:])
    if len(shape) > _MAX_RANK or min(shape, default=0) < 0:
        raise ValueError(f"no array can have the dims {list(shape[: _MAX_RANK + 1])}")
    return shape


def _check_size(got: int, wanted: int, unit: str, shape: tuple[int, ...]) -> None:
    if got != wanted:
        raise ValueError(f"its dims {list(shape)} need {wanted} {unit}, but its data has {got}")


def _from_numbers(proto: Proto, dtype: np.dtype[Any]) -> Array:
    """Return what `raw_data` would hold. An int32 holds the bits of a narrower type."""
    if proto.data_type in _FIELDS:
        field, stored = _FIELDS[proto.data_type]
        wide = np.uint64 if field == "uint64_data" else stored
        numbers = np.array(getattr(proto, field)[:], wide).astype(stored, copy=False)
    else:
        numbers = np.array(proto.int32_data[:], np.int32).astype(f"u{dtype.itemsize}")
    return numbers.view(np.uint8)


def _unpacked(data: Array, bits: int) -> Array:
    """Return a byte for each element. The first element has the lowest bits."""
    if bits == 6:
        stream = np.unpackbits(data, bitorder="little")
        elements = stream[: stream.size // 6 * 6].reshape(-1, 6)
        return np.packbits(elements, axis=1, bitorder="little").ravel()
    unpacked = np.empty((data.size, 8 // bits), np.uint8)
    for place, shift in enumerate(range(0, 8, bits)):
        np.bitwise_and(data >> shift, (1 << bits) - 1, out=unpacked[:, place])
    return unpacked.ravel()


def _positions(indices: Array, count: int, shape: tuple[int, ...]) -> Array:
    """Return a sparse tensor's flat positions, which it may give as coordinates."""
    if indices.dtype.kind != "i" or indices.shape not in ((count,), (count, len(shape))):
        raise ValueError(
            f"its {count} values cannot have {indices.dtype} indices of shape {indices.shape}"
        )
    bounds = math.prod(shape) if indices.ndim == 1 else np.array(shape)
    if ((indices < 0) | (indices >= bounds)).any():
        raise ValueError(f"one of its indices lies outside its dims {list(shape)}")
    return indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), shape)
