"""The casts of operands and results have the bits of NumPy's and ml_dtypes' own."""

import numpy as np
import pytest
from helpers import LENGTHS, assert_same, normal

from opsmith import ffi, npx, vjp

cast = ffi.get_function("runtime.cast")
INTEGERS = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]

pytestmark = pytest.mark.usefixtures("every_isa")


@pytest.fixture(params=["float16", "bfloat16"])
def half(request):
    if request.param == "float16":
        return np.dtype("float16")
    return np.dtype(pytest.importorskip("ml_dtypes").bfloat16)


def assert_cast(array, dtype):
    with np.errstate(all="ignore"):
        want = array.astype(dtype, "C")
    got = cast(array, dtype, None)
    assert got.dtype == want.dtype
    assert_same(got.view(f"u{got.itemsize}"), want.view(f"u{got.itemsize}"))


def every_value(half):
    """But for signalling NaNs, which NumPy's casts keep on some CPUs and quieten on others."""
    bits = np.arange(2**16, dtype="u2")
    infinity, quiet = (0x7C00, 0x200) if half == "float16" else (0x7F80, 0x40)
    return np.where(bits & 0x7FFF > infinity, bits | quiet, bits).view(half)


def test_every_16_bit_value_is_widened(half, dtype):
    assert_cast(every_value(half), dtype)


def test_every_float16_comes_back():
    bits = np.arange(2**16, dtype="u2")
    assert_same(cast(cast(bits.view("f2"), "f4", None), "f2", None).view("u2"), bits)


def test_rounding_at_and_beside_every_tie(half, dtype):
    with np.errstate(all="ignore"):
        exact = every_value(half).astype("float64")
        ties = np.append((exact[:-1] + exact[1:]) / 2, [65520, 7e4, 1e39, 1e-46, 1e300]).astype(
            dtype
        )
        beside = [np.nextafter(ties, np.array(end, dtype)) for end in (-np.inf, np.inf)]
        assert_cast(np.concatenate([exact.astype(dtype), ties, *beside]), half)


@pytest.mark.parametrize("integer", INTEGERS)
@pytest.mark.parametrize("wide", ["float32", "float64", "int64"])
def test_integers(integer, wide):
    noise = np.random.default_rng(0).integers(0, 256, 8 * 1003, "uint8")
    assert_cast(noise != 0 if integer == "bool" and wide == "int64" else noise.view(integer), wide)


@pytest.mark.parametrize(
    "pair", ["f2 f4", "f4 f2", "f8 f2", "i1 f4", "u1 f8", "i2 f8", "i4 i8", "f4 f8", "i8 f4"]
)
def test_any_length_and_layout(pair):
    source, target = pair.split()
    x = abs(normal(3, 70, 131) * 20).astype(source)
    for length in [0, *range(1, 18), *LENGTHS]:
        assert_cast(x[0, 0, :length], target)
    for view in [x, x.T, x.swapaxes(1, 2), x[:, 1:, 5:], x[::-1, :, ::2], x[0, 0, 0, ...]]:
        assert_cast(view, target)


@pytest.mark.parametrize("start", range(16))
def test_long_rows_at_any_alignment(half, dtype, start):
    for source, target in [(half, dtype), (dtype, half)]:
        assert_cast(normal(3, 301).astype(source)[:, start:], target)


@pytest.mark.parametrize("kind", ["avg", "sum"])
def test_the_pooling_gradients_that_cast_no_data(half, kind):
    x, grad = normal(2, 5, 8, 6).astype(half), normal(2, 5, 4, 3).astype(half)
    want = grad.astype("float32").repeat(2, 2).repeat(2, 3) / (4 if kind == "avg" else 1)
    for data in (x, x.astype("float32", "F"), x.astype("float64", "F")):
        (got,) = vjp(npx.pooling, data, kernel=2, stride=2, pool_type=kind)[1](grad)
        assert got.dtype == data.dtype
        assert_same(got.astype("float64"), want.astype(data.dtype).astype("float64"))


def test_a_narrow_call_is_the_wide_one_rounded(half):
    x = normal(300, 200).astype(half)
    want = npx.softmax(x.astype("float32")).astype(half).view("u2")
    assert_same(npx.softmax(x).view("u2"), want)
    for out in (np.empty_like(x), np.empty_like(x, order="F"), x):
        assert npx.softmax(x, out=out) is out
        assert_same(out.view("u2"), want)


def test_a_cast_that_no_call_needs_is_refused():
    with pytest.raises(TypeError, match=r"^cast: data of float32 cannot be cast"):
        cast(normal(3), "int8", None)
