"""Fixtures that choose the instruction set and the thread count."""

import itertools

import pytest
from hypothesis import HealthCheck, settings

import opsmith
from opsmith import _runtime

pytest.register_assert_rewrite("helpers")

settings.register_profile(
    "opsmith",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    # The fixtures only select a target, which every example may share.
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("opsmith")


@pytest.fixture(autouse=True)
def _restore_runtime():
    isa, threads = opsmith.get_isa(), opsmith.get_num_threads()
    yield
    _runtime.set_isa(isa)
    opsmith.set_num_threads(threads)


@pytest.fixture(params=opsmith.list_isas())
def every_isa(request):
    """Run the test on each instruction set that this CPU has."""
    _runtime.set_isa(request.param)


@pytest.fixture(
    params=list(itertools.product(opsmith.list_isas(), [1, 2])),
    ids=lambda target: "{}-{}t".format(*target),
)
def every_target(request):
    """Run the test on each instruction set, at one thread and at two."""
    isa, threads = request.param
    _runtime.set_isa(isa)
    opsmith.set_num_threads(threads)


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    """Each dtype that has kernels of its own."""
    return request.param


@pytest.fixture
def torch():
    """PyTorch, or a skip where it is not installed."""
    return pytest.importorskip("torch")
