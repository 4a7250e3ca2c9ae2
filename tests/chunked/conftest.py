"""Graphs run on the calling thread, and kernels are compiled into a private cache."""

import pytest
from kernels.conftest import _private_cache, shared_cache  # noqa: F401

dask = pytest.importorskip("dask")


@pytest.fixture(autouse=True)
def _synchronous():
    with dask.config.set(scheduler="synchronous"):
        yield
