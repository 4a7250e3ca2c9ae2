import pytest


@pytest.fixture(params=["cpu", "opencl"])
def device(request):
    """Each device for which opsmith generates the code."""
    return "cpu" if request.param == "cpu" else request.getfixturevalue("opencl")
