"""What CuPy is handed. Its kernel classes are stood in for by opsmith's own, on host memory."""

import sys

import numpy as np
import pytest
from devices import fake_cupy
from helpers import assert_same, normal

import opsmith
from opsmith.kernels import ElementwiseKernel, ReductionKernel


def stand_in(kind):
    def make(**arguments):
        assert "unchecked" not in arguments
        kernel = kind(**arguments)

        def call(*args, **options):
            assert not any(isinstance(arg, np.ndarray) for arg in args), "CuPy takes no host arrays"
            assert "device" not in options
            values = [a if isinstance(a, np.generic) else fake_cupy._memory(a) for a in args]
            inputs, outputs = values[: kernel.nin], values[kernel.nin :]
            assert not any(np.shares_memory(a, b) for a in inputs for b in outputs), "CuPy races"
            try:
                kernel(*values, **options)
            except RuntimeError as error:
                raise fake_cupy.CompileException(str(error)) from error

        return call

    return make


@pytest.fixture(autouse=True)
def _kernel_classes(cuda, monkeypatch):
    for kind in (ElementwiseKernel, ReductionKernel):
        monkeypatch.setattr(fake_cupy, kind.__name__, stand_in(kind), raising=False)
    yield
    sys.modules.pop("opsmith.kernels._cuda", None)


def test_numpy_arrays_go_there_and_back():
    kernel = ElementwiseKernel("T a, T x, T y", "T z", "z = a * x + y", "axpy", unchecked=True)
    x = normal(3, 4)
    assert_same(kernel(2, x, x[0], device="cuda"), 2 * x + x[0])
    assert kernel(2, x[:0], x[0], device="cuda").shape == (0, 4)
    assert "operation='z = a * x + y'" in kernel.source(2, x, x, device="cuda")


def test_device_arrays_stay_and_may_overlap():
    x = opsmith.to_device(np.float32([1, 2, 3, 4]), "cuda:1")
    kernel = ElementwiseKernel("T x", "T y", "y = 2 * x", "twice")
    assert kernel(x).device.id == 1
    kernel(x[:-1], x[1:])
    assert opsmith.to_device(x, "cpu").tolist() == [1, 2, 4, 6]


@pytest.mark.parametrize(("output", "target"), [("T y", "y"), ("raw T y", "y[i]")])
def test_size(output, target):
    kernel = ElementwiseKernel("raw T x", output, f"{target} = x[i + 1]")
    assert kernel(np.arange(4), size=2, device="cuda").tolist() == [1, 2]


def test_passed_outputs_keep_their_values():
    put = ElementwiseKernel("T x, int64 k", "raw T y", "y[k] = x", "put")
    y = np.ones((2, 3), "float32")
    assert put(np.float32([5]), [4], y, device="cuda") is y
    assert y.tolist() == [[1, 1, 1], [1, 5, 1]]


def test_reduction():
    kernel = ReductionKernel("T x", "T y", "x", "a + b", "y = a", "0", "total")
    x = np.rint(normal(3, 4))
    for options in ({}, {"axis": -1}, {"axis": 0, "keepdims": True}):
        assert_same(kernel(x, device="cuda", **options), np.asarray(x.sum(**options)))


def test_a_compile_error_is_a_runtime_error():
    with pytest.raises(RuntimeError, match=r"(?s)^kernel: cuda:0 failed.*nowhere"):
        ElementwiseKernel("T x", "T y", "y = nowhere")(normal(2), device="cuda")


def test_cupy_gets_a_neutral_identity():
    kernel = ReductionKernel("T x", "T y", "x", "a + b", "y = a", "10")
    assert kernel(np.ones(1000), device="cuda") == 1010
    assert "identity='0'" in kernel.source(np.ones(1000), device="cuda")
