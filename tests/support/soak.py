"""The calls of test_soak.py, which runs them in a process of their own."""

import ctypes
import gc
import itertools
import random
import re
import resource
import sys
import warnings
from array import array as typed_list

import numpy as np
from bad_input.attempts import CLEAN_ERRORS, DEVICE_ERRORS
from bad_input.spoilers import resize_everywhere
from bad_input.subjects import SUBJECTS
from layouts import byte_swapped, strided
from samples import make_calls

import opsmith
from opsmith import kernels, npx

# They search the machine, change the settings, or generate source code, which takes long;
# and what autograd adds to `vjp` is not ours.
LEFT_OUT = "list_devices|runtime|set_num_threads|^ffi|^kernels(?!.*__call__)|^autograd"
# A call is several times quicker when it is made again at once.
REPEATS = 8
NEW_SHAPES = 100
CONVERSIONS = [np.ndarray.tolist, strided, byte_swapped, lambda array: array.astype("float16")]
BAD_VALUES = [None, "nonsense", -7, 2**64, 1.5, (1, None), [[1.0], []], np.ones(3, complex)]


def _variants(subject, rng):
    """Yield the arguments as they are, in other sizes and forms, and with one of them spoiled."""
    valid = subject.arguments
    arrays = {name: value for name, value in valid.items() if type(value) is np.ndarray}
    sizes = sorted({size for array in arrays.values() for size in array.shape})
    yield valid
    fresh = valid | ({"out": None} if "out" in valid else {})
    for size in sizes:
        for new in (0, 1, rng.randrange(7, 12)):
            yield fresh | resize_everywhere(fresh, {size: new})
    for convert in CONVERSIONS if arrays else []:
        name = rng.choice(list(arrays))
        yield fresh | {name: convert(arrays[name])}
    for name in valid:
        yield valid | {name: rng.choice(BAD_VALUES)}


def _is_wanted(subject):
    return not re.search(LEFT_OUT, subject.name)


class _HeapInfo(ctypes.Structure):
    """glibc's `struct mallinfo2`."""

    _fields_ = (
        ("before", ctypes.c_size_t * 4),
        ("mapped", ctypes.c_size_t),
        ("between", ctypes.c_size_t * 2),
        ("in_use", ctypes.c_size_t),
        ("after", ctypes.c_size_t * 2),
    )


def _heap_bytes():
    """Unlike the resident size, this shows a few lost bytes. Only glibc tells it."""
    if not (query := getattr(ctypes.CDLL(None), "mallinfo2", None)):
        return 0
    query.restype = _HeapInfo
    info = query()
    return info.mapped + info.in_use


def _fill_numpys_cache():
    """It keeps a few freed blocks of each size under 1 kB, which new shapes would add to."""
    for size in range(1024):
        blocks = [np.empty(size, "uint8") for _ in range(16)]
        blocks.clear()


def _usage():
    gc.collect()
    _fill_numpys_cache()
    sys._clear_type_cache()
    with open("/proc/self/statm") as status:
        resident = int(status.read().split()[1]) * resource.getpagesize()
    return {"resident": resident, "heap": _heap_bytes(), "blocks": sys.getallocatedblocks()}


def measure_growth(count):
    """Make at least `count` calls after a warm-up. Return their outcomes, and what has grown."""
    warnings.simplefilter("ignore")
    rng = random.Random(0)
    calls = [
        (subject.function, arguments)
        for subject in filter(_is_wanted, SUBJECTS)
        for arguments in _variants(subject, rng)
    ]
    large = make_calls(2, 33, 19, 17).values()
    rng.shuffle(calls)
    calls = [call for call in calls for _ in range(REPEATS)]
    zeros, shapes = np.zeros((200, 200)), itertools.product(range(2, 200), repeat=2)

    def run(rounds):
        double, failed = kernels.ElementwiseKernel("T x", "T y", "y = x + x"), 0
        for _ in range(rounds):
            opsmith.set_num_threads(2)
            for call in [*large] * REPEATS:
                call()
            opsmith.set_num_threads(1)  # On a busy machine, waiting for a helper takes long.
            for function, arguments in calls:
                try:
                    function(**arguments)
                except (*CLEAN_ERRORS, *DEVICE_ERRORS):
                    failed += 1
            # No shape comes twice, so whatever is kept for each shape must have a limit.
            for rows, columns in itertools.islice(shapes, NEW_SHAPES):
                npx.softmax(double(zeros[:rows, :columns]))
        return failed, _usage()["blocks"]

    values = {id(value): value for _, arguments in calls for value in arguments.values()}
    # The interpreter itself holds small integers, strings and the like.
    watched = [each for each in values.values() if not isinstance(each, int | str | None)]
    watched += map(np.dtype, ["bool", "uint8", "int32", "int64", "float16", "float32", "float64"])

    def references():
        gc.collect()
        # A NumPy array would itself refer to a dtype.
        return typed_list("q", map(sys.getrefcount, watched))

    run(3)
    held, usage = references(), _usage()
    rounds = -(-count // len(calls))
    failed, blocks_with_kernel = run(rounds)
    growth = {name: now - usage[name] for name, now in _usage().items()}
    changed = [repr(watched[at]) for at in np.flatnonzero(np.not_equal(references(), held))]
    growth["blocks_with_kernel"] = blocks_with_kernel - usage["blocks"]
    return {**growth, "references": changed, "calls": rounds * len(calls), "failed": failed}
