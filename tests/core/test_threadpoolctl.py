"""threadpoolctl sees the pool and limits it."""

import pytest
from helpers import run_python

pytest.importorskip("threadpoolctl")


@pytest.mark.parametrize("order", ["opsmith, threadpoolctl", "threadpoolctl, opsmith"])
def test_limits_in_either_order_of_import(order):
    code = f"""
        import {order}
        (pool,) = [p for p in threadpoolctl.threadpool_info() if p["user_api"] == "opsmith"]
        print(pool["num_threads"], pool["version"] == opsmith.__version__)
        for limits in (1, {{"opsmith": 2}}, {{"blas": 1}}, {{"opsmith": 5000}}):
            with threadpoolctl.threadpool_limits(limits):
                print(opsmith.get_num_threads())
        print(opsmith.get_num_threads(), type(threadpoolctl.__loader__).__name__)
    """
    printed = run_python(code, OPSMITH_NUM_THREADS="3").split()
    assert printed == ["3", "True", "1", "2", "3", "1024", "3", "SourceFileLoader"]


def test_absent_package_stays_absent():
    code = """
        import importlib.util, sys
        import opsmith
        sys.path.clear()
        print(importlib.util.find_spec("threadpoolctl"))
    """
    assert run_python(code) == "None"
