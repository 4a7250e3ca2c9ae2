"""Complex operands, against NumPy in complex128."""

import numpy as np
import pytest
from helpers import assert_same

from opsmith.kernels import ElementwiseKernel, ReductionKernel

PREAMBLE = """
#include <cupy/complex.cuh>
template <class U> __device__ U twice(U v) { return v + v; }
template <class U> __device__ complex<U> twice(complex<U> v) { return complex<U>(2 * v.real(), 7); }
__device__ T updated(T v, const T& w) {
  v += w; v *= 2; v /= w; v -= 1; v.imag(-v.imag());
  return v;
}
"""


def points(dtype):
    parts = np.array([-3, -1.25, -0.5, -0.0, 0.0, 1e-4, 0.75, 2])
    z = np.empty((8, 8), dtype)
    z.real, z.imag = parts[:, None], parts
    return z[z != 0]


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
def test_operators_and_functions(device, dtype):
    x, y = points(dtype), np.roll(points(dtype), 13)
    z, w = x.astype("complex128"), y.astype("complex128")
    names = "conj exp log log10 sqrt sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh"
    wanted = {f"{name}(x)": getattr(np, name)(z) for name in names.split()} | {
        "abs(x) + T(0, 1) * arg(x)": abs(z) + 1j * np.angle(z),
        "T(x.imag(), real(x)) + norm(x)": z.imag + 1j * z.real + abs(z) ** 2,
        "x * y": z * w,
        "x / y": z / w,
        "2 / x": 2 / z,
        "-x / 4 * s + 0.5 * x": -z / 4 * (2 + 1j) + z / 2,
        "pow(x, 3)": z**3,
        "pow(x, -2)": z**-2,
        "pow(T(2, 1), x / 2)": (2 + 1j) ** (z / 2),
        "thrust::polar(2.0, x.real())": 2 * np.exp(1j * z.real),
        "(x == x) + 2 * (x < y) + 4 * (x != 2) + 8 * !x": 1 + 2 * (z < w) + 4 * (z != 2),
        "isnan(x) + 2 * isfinite(x) + 4 * isinf(x / 0)": 6 + 0 * z,
        "x.real() > 0 ? max(x, y) : T(1)": np.where(z.real > 0, np.maximum(z, w), 1),
        "static_cast<complex<double>>(x) + T::value_type(9)": z + 9,
        "twice(x) + twice(1)": 2 * z.real + 7j + 2,
        "updated(x, y) + 3": np.conj((z + w) * 2 / w - 1) + 3,
        "table[i]": z,
    }
    outputs = ", ".join(f"T r{number}" for number in range(len(wanted)))
    code = "\n".join(f"r{number} = {text};" for number, text in enumerate(wanted))
    kernel = ElementwiseKernel("T x, T y, T s, raw T table", outputs, code, preamble=PREAMBLE)
    for _ in range(2):
        results = kernel(x, y, 2 + 1j, x, device=device)
        for (text, want), got in zip(wanted.items(), results, strict=True):
            assert got.dtype == dtype
            tolerance = 16 * np.finfo(dtype).eps
            np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance / 4, err_msg=text)


def test_extremes_stay_finite(device):
    kernel = ElementwiseKernel(
        "T x", "T q, T r, T l, float64 m", "q = x / conj(x); r = sqrt(x); l = log(x); m = abs(x)"
    )
    x = np.array([3e307 + 4e307j, 3e-307 - 4e-307j, -1e300 + 1e290j])
    wanted = x / np.conj(x), np.sqrt(x), np.log(x), abs(x)
    for got, want in zip(kernel(x, device=device), wanted, strict=True):
        np.testing.assert_allclose(got, want, rtol=1e-15)


def test_a_reduction(device):
    kernel = ReductionKernel("T x, T w", "T y", "conj(x) * w", "a + b", "y = a", "0", "vdot")
    parts = np.random.default_rng(0).integers(-9, 9, (2, 3, 9000))
    x = (parts[0] + 1j * parts[1]).astype("complex64")
    assert_same(kernel(x, x[0], axis=1, device=device), (x.conj() * x[0]).sum(1))


def test_a_complex_number_never_loses_its_imaginary_part(device):
    with pytest.raises(RuntimeError, match=r"operation:1.*complex"):
        ElementwiseKernel("T x", "float64 y", "y = x")(np.array([1j]), device=device)


def test_the_standard_librarys_complex_numbers_still_work():
    preamble = "#include <complex>\nusing namespace std;"
    code = "y = norm(complex<T>(x, 2)) + std::abs(std::complex<T>(x, 4)) + j0(0)"
    assert ElementwiseKernel("T x", "T y", code, preamble=preamble)(np.array([3.0])) == 19
