"""Loading in two passes: find every array and check its size, and only then allocate."""

import os
from collections import Counter
from functools import partial
from typing import IO

from opsmith._core.aliases import Array
from opsmith.npx._files import npy, npz, params
from opsmith.npx._files.values import BadFile, Pending, read_values

# Weights deflate to about nine tenths, and pruned ones to a tenth. Zeros reach a thousandth.
_MAX_GROWTH = 100
_ALWAYS_ALLOWED_BYTES = 2**26


def read(path: str, max_bytes: int | None) -> Array | list[Array] | dict[str, Array]:
    with open(path, "rb") as stream:
        size = os.fstat(stream.fileno()).st_size
        limit = _ALWAYS_ALLOWED_BYTES + _MAX_GROWTH * size if max_bytes is None else max_bytes
        names, pending = _find_arrays(stream, size, limit)
        if names and len(set(names)) < len(names):
            [(name, count)] = Counter(names).most_common(1)
            raise BadFile(f"it has {count} arrays named {name!r}")
        arrays = [each.read() for each in pending]
    if names is not None:
        return dict(zip(names, arrays, strict=True))
    return arrays[0] if len(arrays) == 1 else arrays


def _find_arrays(
    stream: IO[bytes], size: int, limit: int
) -> tuple[list[str] | None, list[Pending]]:
    start = stream.read(len(params.MAGIC))
    stream.seek(0)
    if start.startswith(npy.MAGIC):
        layout = npy.read_header(stream, size)
        array = Pending(layout.loaded_bytes, partial(read_values, stream, layout))
        return None, _within(limit, [array])
    if start == params.MAGIC:
        checkpoint = params.Checkpoint(stream, size)
        return checkpoint.names, _within(limit, checkpoint.arrays)
    if start.startswith(b"PK"):
        archive = npz.Archive(stream, size)
        arrays = _within(limit, archive.arrays)
        archive.check_compressed_sizes()
        return archive.names, arrays
    raise BadFile(f"it starts with {start!r}, as no .npy, .npz or MXNet .params file does")


def _within(limit: int, arrays: list[Pending]) -> list[Pending]:
    if (total := sum(array.nbytes for array in arrays)) > limit:
        raise BadFile(
            f"its arrays would take {total} bytes, and the limit is {limit}; "
            "if you trust it, raise max_bytes"
        )
    return arrays
