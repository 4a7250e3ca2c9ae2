"""MXNet's files of arrays. The modules of the formats are imported on first use."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from opsmith._core.aliases import Array, Operand
from opsmith._core.convert import to_array
from opsmith._core.dtypes import is_real
from opsmith._core.tensors import is_tensor

__all__ = ["load", "save", "savez"]

# A zip file counts a name's bytes in 16 bits, and ".npy" takes four.
_MAX_NAME_BYTES = 2**16 - 5


def save(
    file: str | os.PathLike[str], arr: Operand | Sequence[Array] | Mapping[str, Operand]
) -> None:
    """Write an array, or a dict or list of arrays, to a file that `load` and MXNet 2 read.

    The file is replaced in one step, so a failure leaves what was there.

    Args:
        file: The path. No extension is added.
        arr: An array, written as `.npy`; a dict, as `.npz`; or a list of arrays, in MXNet 1's
            format, the only one that MXNet loads as a list.

    >>> import numpy as np, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(f"{folder}/model", {"bias": np.arange(3)})
    ...     load(f"{folder}/model")
    {'bias': array([0, 1, 2])}
    """
    from opsmith.npx._files import npy, params, replacing

    path = _to_path(file, "save")
    if isinstance(arr, Mapping):
        _save_named(path, arr, "save")
    elif isinstance(arr, list | tuple) and (not arr or any(map(_is_array, arr))):
        arrays = [_to_savable(each, "save", f"arr[{at}]") for at, each in enumerate(arr)]
        with replacing.replacing(path) as stream:
            params.write(stream, arrays)
    else:
        array = _to_savable(arr, "save", "arr")
        with replacing.replacing(path) as stream:
            npy.write(stream, array)


def savez(file: str | os.PathLike[str], *args: Operand, **kwds: Operand) -> None:
    """Write arrays to an uncompressed `.npz` file, which `load`, MXNet 2 and NumPy read.

    The file is replaced in one step, so a failure leaves what was there.

    Args:
        file: The path. No extension is added.
        *args: Arrays to be named `arr_0`, `arr_1` and so on.
        **kwds: Arrays by name.
    """
    numbered = {f"arr_{at}": array for at, array in enumerate(args)}
    if twice := sorted(numbered.keys() & kwds.keys()):
        raise ValueError(f"savez: {twice[0]} names both a keyword and a positional array")
    _save_named(_to_path(file, "savez"), numbered | kwds, "savez")


def load(file: str | os.PathLike[str], *, max_bytes: int | None = None) -> Any:
    """Read a `.npy` or `.npz` file, or a `.params` checkpoint of MXNet 1 or earlier.

    Named arrays come as a dict. Unnamed ones come as a list, or as an array if there is just one.
    Sparse arrays of a checkpoint are made dense, and bfloat16 becomes float32. The whole file's
    sizes are checked before any array is allocated, and nothing is ever unpickled.

    Args:
        file: The path. Its contents decide the format, whatever its extension.
        max_bytes: The most that the arrays may take together, which stops a small compressed or
            sparse file from filling the memory. By default, 64 MiB plus 100 times the file's size.
    """
    from opsmith.npx._files import reading, values

    path = _to_path(file, "load")
    if max_bytes is not None and not isinstance(max_bytes, Integral):
        raise TypeError(f"load: max_bytes must be an integer or None, got {max_bytes!r}")
    try:
        return reading.read(path, max_bytes)
    except values.BadFile as error:
        raise ValueError(f"load: cannot read {path!r}: {error}") from None


def _save_named(path: str, named: Mapping[str, Any], caller: str) -> None:
    from opsmith.npx._files import npz, replacing

    for name in named:
        if not isinstance(name, str):
            raise TypeError(f"{caller}: an array's name must be a string, got {name!r}")
        if not name.isprintable() or len(name.encode()) > _MAX_NAME_BYTES:
            raise ValueError(
                f"{caller}: an array's name must be printable, and of at most "
                f"{_MAX_NAME_BYTES} bytes, got {name!r:.80}"
            )
    arrays = {name: _to_savable(each, caller, repr(name)) for name, each in named.items()}
    with replacing.replacing(path) as stream:
        npz.write(stream, arrays)


def _is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or is_tensor(value)


def _to_savable(value: Any, caller: str, name: str) -> Array:
    array = to_array(value, caller, name)
    if not is_real(array.dtype):
        raise TypeError(
            f"{caller}: {name} must hold bools, integers or floats of up to 64 bits, "
            f"got {array.dtype}"
        )
    return array


def _to_path(file: Any, caller: str) -> str:
    if not isinstance(file, str | os.PathLike):
        raise TypeError(f"{caller}: file must be a str or a path, got {type(file).__name__}")
    path = os.fsdecode(file)
    if not os.path.basename(path) or "\0" in path:
        raise ValueError(f"{caller}: file must be the path of a file, got {path!r}")
    # Opening a pipe may wait for ever, and saving would put a file in a device's place.
    if os.path.exists(path) and not os.path.isfile(path):
        raise ValueError(f"{caller}: file must be a regular file, but {path!r} is not")
    return path
