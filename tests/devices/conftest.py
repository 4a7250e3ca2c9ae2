"""Fixtures that choose a device."""

import shutil
import sys

import pytest

pytest.register_assert_rewrite("devices.products", "devices.ranking")

from devices import fake_cupy  # noqa: E402

import opsmith  # noqa: E402


@pytest.fixture
def opencl():
    """The first OpenCL device. The dev extra brings PoCL, where it has a wheel."""
    if "opencl:0" not in opsmith.list_devices():
        pytest.skip("needs an OpenCL device")
    return "opencl"


@pytest.fixture
def cuda(monkeypatch):
    """CUDA, over a stand-in for CuPy that runs the kernels on the CPU."""
    if sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("needs Linux and g++")
    monkeypatch.setitem(sys.modules, "cupy", fake_cupy)
    from opsmith.devices import _cuda

    monkeypatch.setattr(_cuda, "cupy", fake_cupy)
    yield "cuda"
    _cuda._find_kernel.cache_clear()
    _cuda._read_limits.cache_clear()


@pytest.fixture(params=["opencl", "cuda"])
def device(request):
    return request.getfixturevalue(request.param)
