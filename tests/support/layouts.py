"""Ways to store an array. Each function returns equal values in new, awkward memory."""

import tempfile

import numpy as np


def _filled(view, array):
    view[...] = array
    return view


def strided(array):
    spaced = np.zeros([2 * size for size in array.shape], array.dtype)
    return _filled(spaced[(*[slice(None, None, 2)] * array.ndim, ...)], array)


def padded_rows(array):
    wider = np.zeros((*array.shape[:-1], array.shape[-1] + 3), array.dtype)
    return _filled(wider[..., 1:-2], array)


def reversed_axes(array):
    return np.flip(np.flip(array).copy())


def reversed_first_axis(array):
    """With a first axis of one, NumPy calls this contiguous despite the negative stride."""
    return array[::-1].copy()[::-1]


def fortran(array):
    return np.array(array, order="F")


def byte_swapped(array):
    return array.astype(array.dtype.newbyteorder())


def unaligned(array):
    return _filled(
        np.zeros(array.nbytes + 1, "u1")[1:].view(array.dtype).reshape(array.shape), array
    )


def record_field(array):
    return _filled(np.zeros(array.shape, [("tag", "u1"), ("value", array.dtype)])["value"], array)


def memory_mapped(array):
    with tempfile.TemporaryFile() as file:
        return _filled(np.memmap(file, array.dtype, "w+", shape=array.shape), array)


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


WRITABLE_LAYOUTS = [
    strided,
    padded_rows,
    reversed_axes,
    reversed_first_axis,
    fortran,
    byte_swapped,
    unaligned,
    record_field,
    memory_mapped,
]
LAYOUTS = [*WRITABLE_LAYOUTS, read_only]
