"""A zip archive of `.npy` files, which is what MXNet 2 writes for named arrays."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO

from opsmith._core.aliases import Array
from opsmith.npx._files import npy
from opsmith.npx._files.values import CHUNK_BYTES, BadFile, Layout, Pending, read_values

# What `zipfile` raises for damage, for encryption and for features that it lacks.
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OverflowError)
_END_RECORD = b"PK\5\6"
_END_RECORD_BYTES = 22
_MAX_COMMENT_BYTES = _MAX_COUNT = 2**16 - 1


@contextmanager
def _blaming(part: str) -> Iterator[None]:
    try:
        yield
    except BadFile as error:
        raise BadFile(f"in {part}, {error}") from None
    except _ZIP_ERRORS as error:
        raise BadFile(f"{part} is truncated or damaged ({error})") from None


class Archive:
    """The members of an archive, each known to lie within the file."""

    def __init__(self, stream: IO[bytes], size: int) -> None:
        with _blaming("the archive"):
            self._zip = zipfile.ZipFile(stream)
        listed = self._zip.infolist()
        # `zipfile` stops without a word where a damaged entry swallows those after it.
        if (count := _read_count(stream, size)) not in (len(listed), _MAX_COUNT):
            raise BadFile(f"it claims {count} members, but lists {len(listed)}")
        if (claimed := sum(member.compress_size for member in listed)) > size:
            raise BadFile(f"its members claim {claimed} bytes, but it has {size}")
        self._members = [
            each for each in listed if each.file_size or not each.filename.endswith("/")
        ]
        self.names = [member.filename.removesuffix(".npy") for member in self._members]
        self.arrays = [self._find_array(member, size) for member in self._members]

    def check_compressed_sizes(self) -> None:
        """Inflate each compressed member and keep nothing, since only that proves its size."""
        for member in self._members:
            if member.compress_type == zipfile.ZIP_STORED:
                continue
            with _blaming(repr(member.filename)), self._zip.open(member) as stream:
                size = sum(map(len, iter(partial(stream.read, CHUNK_BYTES), b"")))
                if size != member.file_size:
                    raise BadFile(f"it claims {member.file_size} bytes, but has {size}")

    def _find_array(self, member: zipfile.ZipInfo, size: int) -> Pending:
        with _blaming(repr(member.filename)):
            _check_member(member, size)
            with self._zip.open(member) as stream:
                layout = self._read_header(member, stream)
        return Pending(layout.loaded_bytes, partial(self._read, member))

    def _read_header(self, member: zipfile.ZipInfo, stream: IO[bytes]) -> Layout:
        try:
            return npy.read_header(stream, member.file_size)
        except BadFile:
            # A sparse array is a folder, in which this member holds a string.
            if member.filename.rpartition("/")[2] == "format.npy":
                raise BadFile("it holds a sparse array; save that dense instead") from None
            raise

    def _read(self, member: zipfile.ZipInfo) -> Array:
        with _blaming(repr(member.filename)), self._zip.open(member) as stream:
            return read_values(stream, npy.read_header(stream, member.file_size))


def _read_count(stream: IO[bytes], size: int) -> int:
    """Return the number of members that the archive's last record gives."""
    stream.seek(max(0, size - _END_RECORD_BYTES - _MAX_COMMENT_BYTES))
    tail = stream.read()
    start = tail.rfind(_END_RECORD, 0, len(tail) - _END_RECORD_BYTES + len(_END_RECORD))
    return int.from_bytes(tail[start + 10 : start + 12], "little")


def _check_member(member: zipfile.ZipInfo, size: int) -> None:
    if not member.filename.endswith(".npy"):
        raise BadFile("it holds something other than a .npy file")
    # `zipfile` puts no bound on what one read of the other methods inflates to.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise BadFile(f"it uses compression method {member.compress_type}; only deflate is read")
    if not 0 <= member.header_offset <= size - member.compress_size:
        raise BadFile(f"it claims {member.compress_size} bytes that are not all in the file")
    if member.compress_type == zipfile.ZIP_STORED and member.file_size != member.compress_size:
        raise BadFile(f"it claims {member.file_size} bytes, but has {member.compress_size}")


def write(stream: IO[bytes], arrays: dict[str, Array]) -> None:
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            member = zipfile.ZipInfo(f"{name}.npy")
            # Known beforehand, it decides whether the member needs 64-bit sizes.
            member.file_size = len(npy.make_header(array)) + array.nbytes
            with archive.open(member, "w") as inner:
                npy.write(inner, array)
