import pytest

import opsmith
from opsmith import ffi


@pytest.fixture(params=[True, False] if "avx512" in opsmith.list_isas() else [True])
def every_popcount(request, every_target):
    """Also run the AVX-512 code for CPUs that lack VPOPCNTDQ."""
    allow = ffi.get_function("runtime.allow_vector_popcount")
    allow(request.param)
    yield
    allow(True)
