"""NumPy's format for one array. Its own reader allocates whatever a header asks for."""

import re
from typing import IO

import numpy as np

from opsmith._core.aliases import Array
from opsmith.npx._files.values import (
    BFLOAT16,
    BadFile,
    Layout,
    check_shape,
    read_bytes,
    stored_dtype,
    write_values,
)

MAGIC = b"\x93NUMPY"

# The bytes that hold the header's length, by version.
_LENGTH_BYTES = {b"\1\0": 2, b"\2\0": 4, b"\3\0": 4}
_MAX_HEADER_BYTES = 10_000
_ALIGNMENT = 64
_HEADER = re.compile(
    r"\{'descr': (?P<dtype>.+), 'fortran_order': (?P<fortran>True|False), "
    r"'shape': \((?P<shape>(?:[0-9]{1,20}L?(?:, ?|(?=\))))*)\),? ?\} *\n"
)
_NUMBERS = re.compile(r"'([<>|](?:b1|[iu][1248]|f[248]|c8|c16))'")


def read_header(stream: IO[bytes], size: int) -> Layout:
    """Read up to the values, and require that they fill the rest of the stream's `size` bytes."""
    magic, version = read_bytes(stream, len(MAGIC)), read_bytes(stream, 2)
    if magic != MAGIC or version not in _LENGTH_BYTES:
        raise BadFile(f"it starts with {magic + version!r}, as no known version of .npy does")
    length = int.from_bytes(read_bytes(stream, _LENGTH_BYTES[version]), "little")
    if length > _MAX_HEADER_BYTES:
        raise BadFile(f"it claims a header of {length} bytes; the limit is {_MAX_HEADER_BYTES}")
    layout = _parse(read_bytes(stream, length).decode("latin-1"))
    if layout.stored_bytes != (left := size - stream.tell()):
        raise BadFile(
            f"it is truncated or damaged: shape {layout.shape} takes {layout.stored_bytes} bytes, "
            f"and {left} are there"
        )
    return layout


def _parse(text: str) -> Layout:
    if not (header := _HEADER.fullmatch(text)):
        raise BadFile(f"its header is damaged: {text.rstrip()!r:.200}")
    if numbers := _NUMBERS.fullmatch(header["dtype"]):
        dtype = np.dtype(numbers[1])
    elif header["dtype"] == str(BFLOAT16.descr):
        dtype = BFLOAT16
    else:
        raise BadFile(
            f"it holds dtype {header['dtype']:.80}, and only numbers are read, never pickles"
        )
    shape = tuple(map(int, re.findall("[0-9]+", header["shape"])))
    return Layout(check_shape(shape), dtype, header["fortran"] == "True")


def make_header(array: Array) -> bytes:
    dtype = stored_dtype(array)
    described = dtype.descr if dtype == BFLOAT16 else dtype.str
    text = f"{{'descr': {described!r}, 'fortran_order': False, 'shape': {array.shape}, }}"
    start = MAGIC + b"\1\0"
    padding = -(len(start) + 2 + len(text) + 1) % _ALIGNMENT
    header = f"{text}{' ' * padding}\n".encode()
    return start + len(header).to_bytes(2, "little") + header


def write(stream: IO[bytes], array: Array) -> None:
    stream.write(make_header(array))
    write_values(stream, array)
