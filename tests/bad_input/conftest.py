"""Every test here runs within limits of memory and time."""

import sys

import pytest
from bad_input.attempts import limits

import opsmith


@pytest.fixture(autouse=True)
def _limited():
    if sys.platform != "linux":
        pytest.skip("only Linux enforces a limit on the address space")
    opsmith.set_num_threads(2)
    with limits():
        yield
