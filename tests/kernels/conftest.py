"""Fixtures that choose a device, and keep the tests' compiled kernels out of the user's cache."""

import pytest
from devices.conftest import cuda, opencl  # noqa: F401


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def _private_cache(shared_cache, monkeypatch):
    monkeypatch.setenv("OPSMITH_CACHE_DIR", str(shared_cache))


@pytest.fixture(params=["cpu", "opencl"])
def device(request):
    """Each device for which opsmith generates the code."""
    return "cpu" if request.param == "cpu" else request.getfixturevalue("opencl")
