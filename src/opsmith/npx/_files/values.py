"""What the formats share: an array's bytes, and the checks on a shape that a file claims."""

import math
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import numpy as np

from opsmith._core.aliases import Array
from opsmith._core.convert import MAX_RANK
from opsmith._core.dtypes import is_bfloat16

# How MXNet spells it in NumPy's terms.
BFLOAT16 = np.dtype([("bfloat16", "<u2")])
CHUNK_BYTES = 2**20


class BadFile(Exception):
    """Says what is wrong with a file. `load` adds the path."""


class Pending(NamedTuple):
    """An array whose bytes are known to be in the file, and which is not yet allocated."""

    nbytes: int
    read: Callable[[], Array]


class Layout(NamedTuple):
    """The shape and the dtype of values in a file."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_fortran: bool = False

    @property
    def stored_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def loaded_bytes(self) -> int:
        return self.stored_bytes * (2 if self.dtype == BFLOAT16 else 1)


def check_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    # NumPy bounds the other axes of an empty array too, in bytes, of which an element has up to 16.
    if len(shape) > MAX_RANK or min(shape, default=0) < 0 or math.prod(filter(None, shape)) >> 59:
        raise BadFile(f"it claims an array of shape {shape!s:.200}, which none can have")
    return shape


def read_bytes(stream: IO[bytes], count: int) -> bytes:
    """Read exactly `count` bytes, a number that the caller has bounded."""
    data = stream.read(count)
    if len(data) < count:
        raise BadFile(f"it is truncated: {count} more bytes were wanted, and {len(data)} are left")
    return data


def read_values(stream: IO[bytes], layout: Layout) -> Array:
    """Return a new array in the machine's byte order."""
    raw = np.empty(layout.stored_bytes, np.uint8)
    for start in range(0, raw.size, CHUNK_BYTES):
        chunk = raw[start : start + CHUNK_BYTES]
        chunk.data[:] = read_bytes(stream, chunk.size)
    flat: Array
    if layout.dtype == BFLOAT16:
        flat = np.left_shift(raw.view("<u2"), 16, dtype=np.uint32).view(np.float32)
    elif layout.dtype == np.bool_:
        flat = np.minimum(raw, 1, out=raw).view(np.bool_)  # Kernels count on 0 or 1.
    else:
        flat = raw.view(layout.dtype).astype(layout.dtype.newbyteorder("="), copy=False)
    return flat.reshape(layout.shape, order="F" if layout.is_fortran else "C")


def stored_dtype(array: Array) -> np.dtype[Any]:
    """MXNet reads only little-endian values."""
    return BFLOAT16 if is_bfloat16(array.dtype) else array.dtype.newbyteorder("<")


def write_values(stream: IO[bytes], array: Array) -> None:
    """Write in C order, with no copy of the whole array."""
    if is_bfloat16(array.dtype):
        array = array.view(np.uint16)
    chunks: Any = np.nditer(
        array,
        ["external_loop", "buffered", "zerosize_ok"],
        op_dtypes=[stored_dtype(array)],
        order="C",
        buffersize=CHUNK_BYTES // array.itemsize,
    )
    for chunk in chunks:
        stream.write(chunk.tobytes())
