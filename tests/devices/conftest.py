import pytest


@pytest.fixture(params=["opencl", "cuda"])
def device(request):
    return request.getfixturevalue(request.param)
