"""Calls leak nothing, and need little memory beyond their result."""

import contextlib
import gc
import sys
import tracemalloc

import numpy as np
import pytest
from helpers import linux_only, run_python, traced_bytes
from layouts import byte_swapped, strided
from samples import SMALL, native

MEGABYTE = 2**20

HALVE = {"stride": 2, "pad": 1}
# Operand shapes, result shape and options, such that an unfolded, padded or transformed copy of
# a whole operand would exceed the limit. A name starts with its operator.
SCRATCH_CASES = {
    "convolution-image": ([(1, 8, 700, 700), (8, 8, 5, 5)], (1, 8, 696, 696), {}),
    "convolution-3x3-image": ([(1, 32, 642, 642), (16, 32, 3, 3)], (1, 16, 640, 640), {}),
    "convolution-3x3-batch": ([(512, 64, 18, 18), (16, 64, 3, 3)], (512, 16, 16, 16), {}),
    "convolution-3x3-weight": ([(1, 768, 18, 18), (768, 768, 3, 3)], (1, 768, 16, 16), {}),
    "convolution-depthwise": ([(1, 1, 4400, 4400), (1, 1, 3, 3)], (1, 1, 2200, 2200), HALVE),
    "convolution-signal": ([(1, 8, 2_400_000), (2, 8, 3)], (1, 2, 1_200_000), HALVE),
    "convolution-last": ([(1, 2_400_000, 8), (2, 3, 8)], (1, 2_399_998, 2), {"layout": "NWC"}),
    "deconvolution": ([(1, 4, 500, 500), (4, 8, 4, 4)], (1, 8, 1000, 1000), HALVE),
    "fully_connected-weight": ([(16, 4096), (5000, 4096)], (16, 5000), {}),
    "fully_connected-batch": ([(5000, 4096), (16, 4096)], (5000, 16), {}),
    "pooling": ([(1, 1, 4400, 4400)], (1, 1, 2200, 2200), {"kernel": 3, **HALVE}),
    "softmax": ([(20_000_000,)], (20_000_000,), {}),
}

PRELUDE = """
        import contextlib, re, numpy as np
        from opsmith import npx

        def ones(*shape):
            return np.ones(shape, "float32")

        def memory(field):
            with open("/proc/self/status") as status:
                return 1024 * int(re.search(field + r":\\s+(\\d+)", status.read())[1])
"""


@pytest.mark.parametrize("call", native(SMALL).values(), ids=native(SMALL))
def test_references_and_allocations_stay_flat(call):
    args, want = call.args, call()
    variants = [args, [strided(a) for a in args], [byte_swapped(a) for a in args]]
    variants += [[a.tolist() for a in args], [*args[:-1], args[-1].astype("complex64")]]
    outs = [None, want, strided(want), want[1:], want.astype("float64")]
    watched = [*(arg for variant in variants for arg in variant), *outs[1:], want.dtype]

    def exercise(repeats):
        for _ in range(repeats):
            for variant in variants:
                for out in outs:
                    with contextlib.suppress(TypeError, ValueError):
                        call(*variant, out=out)
        gc.collect()
        return np.array([sys.getrefcount(item) for item in watched])

    tracemalloc.start()
    try:
        references = exercise(10)

        def growth():
            allocated = traced_bytes()
            assert exercise(100).tolist() == references.tolist()
            return traced_bytes() - allocated

        # One leaked array on any one path would come to over 10 kB in every round. A table of the
        # interpreter's that grows, or another test's thread that wakes, spoils only one.
        assert any(growth() < 8000 for _ in range(3))
    finally:
        tracemalloc.stop()


@linux_only
def test_process_stays_flat_over_changing_shapes_empty_inputs_and_errors():
    code = """
        def exercise(seed):
            for n, c, size in np.random.default_rng(seed).integers(0, [3, 40, 30], (600, 3)):
                x, weight, vector = ones(n, c, size, size), ones(c, c, 3, 3), ones(c)
                for op, args, options in [
                    (npx.softmax, [x], {"axis": 1}),
                    (npx.log_softmax, [x.T], {}),
                    (npx.activation, [x, "mish"], {}),
                    (npx.batch_norm, [x, vector, vector, ones(c), ones(c)], {"training": True}),
                    (npx.fully_connected, [x, ones(c, size)], {"flatten": False}),
                    (npx.pick, [x, x[0:1]], {"axis": 0, "mode": "raise"}),
                    (npx.convolution, [x, weight], {}),
                    (npx.deconvolution, [x, weight], {"pad": 2}),
                    (npx.pooling, [x], {"kernel": 5}),
                ]:
                    with contextlib.suppress(ValueError, IndexError):
                        op(*args, **options)
            return memory("VmRSS")

        before = exercise(0)
        print(exercise(1) - before)
    """
    assert int(run_python(PRELUDE + code, OPSMITH_NUM_THREADS="2")) < 8 * MEGABYTE


@linux_only
@pytest.mark.parametrize("case", SCRATCH_CASES)
def test_scratch_stays_within_32_megabytes_a_thread(case):
    shapes, result, options = SCRATCH_CASES[case]
    op = case.partition("-")[0]
    code = f"""
        args, out = [ones(*shape) for shape in {shapes}], ones(*{result})
        before = memory("VmHWM")
        npx.{op}(*args, **{options}, out=out)
        print(memory("VmHWM") - before)
    """
    assert int(run_python(PRELUDE + code, OPSMITH_NUM_THREADS="2")) <= 2 * 32 * MEGABYTE


@linux_only
def test_threads_that_make_tiny_calls_hold_little():
    code = """
        import re, threading, numpy as np
        from opsmith import npx

        def resident():
            return 1024 * int(re.search(r"VmRSS:\\s+(\\d+)", open("/proc/self/status").read())[1])

        def call():
            npx.convolution(np.ones((1, 8, 16, 16), "f"), np.ones((8, 8, 3, 3), "f"), pad=1)
            called.wait(), measured.wait()

        called, measured, before = threading.Barrier(201), threading.Event(), resident()
        for _ in range(200):
            threading.Thread(target=call).start()
        called.wait()
        print(resident() - before)
        measured.set()
    """
    assert int(run_python(code)) < 50e6
