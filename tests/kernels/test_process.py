"""Kernels among threads, signals and forks."""

import gc
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
from helpers import assert_same, linux_only, normal, run_python, traced_bytes

import opsmith
from opsmith.kernels import ElementwiseKernel

TAKE = ElementwiseKernel("raw T x, int64 k", "T y", "y = x[k]", "take")


def test_concurrent_callers_get_their_own_results_and_faults():
    opsmith.set_num_threads(2)
    x = normal(4, 5)

    def work(seed):
        k = np.arange(50_000 + seed) % 20
        k[-1] = seed
        try:
            assert_same(TAKE(x, k), x.ravel()[k])
        except IndexError as error:
            return str(error).split()[2]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(60))) == [None] * 20 + [str(n) for n in range(20, 60)]


def test_memory_and_references_stay_flat(monkeypatch):
    monkeypatch.setattr("opsmith.kernels._cpu._MOST_PLANS", 8)
    x = normal(4, 5)

    def churn(lengths):
        for length in lengths:
            for k in (np.zeros(length, "int64"), np.full(length, 99), np.zeros(length)):
                with suppress(IndexError, TypeError):
                    TAKE(x, k)
        gc.collect()
        return traced_bytes(), sys.getrefcount(x)

    tracemalloc.start()
    try:
        before, after = churn(range(20)), churn(range(20, 220))
    finally:
        tracemalloc.stop()
    # The interpreter's own caches level off at 30 kB. One lost key a call would be 60 kB more.
    assert after[0] - before[0] < 40_000
    assert after[1] == before[1]


@linux_only
def test_ctrl_c_fork_and_subnormals():
    code = """
        import os, signal, numpy as np, opsmith
        opsmith.set_num_threads(2)
        code = "y = x; for (long k = 0; k < steps; ++k) y = y * 0.5 + sin(y)"
        spin = opsmith.kernels.elementwise(
            "T x, int64 steps", "T y", code, "spin", options=("-ffast-math",)
        )
        x = np.ones(10**6)
        assert spin(x, 0).all() and np.finfo(float).tiny / 2 > 0
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        try:
            spin(x, 10**5)  # It would take an hour.
        except KeyboardInterrupt:
            if os.fork() == 0:
                os._exit(int(spin(x, 0).sum() != x.size))
            print(os.wait()[1], spin(x, 0).sum())
    """
    assert run_python(code) == "0 1000000.0"


def test_kernels_load_on_first_use():
    code = """
        import sys, opsmith
        print("opsmith.kernels" in sys.modules, opsmith.kernels.__name__)
    """
    assert run_python(code) == "False opsmith.kernels"


def test_kernels_do_not_share_tables_of_one_name():
    for first in (1, 7):
        preamble = f"""template <class U> U look_up(int at) {{
            static const U table[] = {{{first}, 2, 3}};
            return table[at];
        }}"""
        kernel = opsmith.kernels.ElementwiseKernel(
            "T x", "T y", "y = look_up<T>(x)", preamble=preamble
        )
        assert kernel(np.arange(3)).tolist() == [first, 2, 3]
