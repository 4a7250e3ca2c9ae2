"""Raw arrays, their bounds checks, and the other faults of a running kernel."""

import os
import sys

import numpy as np
import pytest
from helpers import assert_same, normal
from layouts import LAYOUTS, WRITABLE_LAYOUTS

import opsmith
from opsmith.kernels import ElementwiseKernel, elementwise, reduce

PACK = ElementwiseKernel(
    "raw T x, int32 words, int32 unused",
    "raw int32 y",
    """
    int max = x.shape()[1];
    for (int j = 0; j < words; j++) {
        int word = 0;
        for (int k = 0; k < 32 && j * 32 + k < max; k++) {
            int ind[] = {i, j * 32 + k};
            word |= (x[ind] >= 0) << k;
        }
        int out[] = {i, j};
        y[out] = word;
    }
    """,
    "pack",
)
TAKE = ElementwiseKernel("raw T x, int64 k", "T y", "y = x[k]", "take")
PUT = ElementwiseKernel("T x, int64 k", "raw T y", "y[k] = x", "put")


def test_packing_by_coordinates(device):
    x = normal(5, 64)
    got = PACK(x, 2, 0, np.zeros((5, 2), "int32"), size=5, device=device)
    assert_same(got, np.packbits(x >= 0, axis=1, bitorder="little").view("int32"))
    message = r"^pack: index \(5, 0\) is out of bounds for raw x of shape \(5, 64\)$"
    with pytest.raises(IndexError, match=message):
        PACK(x, 2, 0, got, size=6, device=device)
    # Its flat position exists, but its column does not.
    with pytest.raises(IndexError, match=r"\(0, 2\) .* raw y of shape \(5, 2\)"):
        PACK(x, 3, 0, got, size=1, device=device)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_flat_indices_count_in_c_order(device, layout):
    x, k = normal(4, 5), np.array([19, 0, 7, 5])
    assert_same(TAKE(layout(x), k, device=device), x.ravel()[k])


@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
def test_raw_outputs_keep_what_is_not_written(device, layout):
    y = PUT(np.float32([5, 6]), [1, 5], layout(np.ones((2, 3), "float32")), device=device)
    assert y.tolist() == [[1, 5, 1], [1, 1, 6]]


@pytest.mark.parametrize("bad", [-1, 6, 2**32, -(2**63)])
def test_no_stray_write(device, bad):
    memory = opsmith.to_device(np.zeros((4, 3), "float32"), device)
    with pytest.raises(
        IndexError, match=rf"index {bad} is out of bounds for raw y of shape \(2, 3\)"
    ):
        PUT(np.float32([1]), [bad], memory[1:3])
    assert not opsmith.to_device(memory, "cpu").any()


def test_the_first_fault_is_reported(device):
    k = np.zeros(200_000, "int64")
    k[90_000:] = np.arange(110_000) + 20
    for threads in (1, 2):
        opsmith.set_num_threads(threads)
        with pytest.raises(IndexError, match="index 20 "):
            TAKE(normal(4, 5), k, device=device)
    with pytest.raises(IndexError, match=r"shape \(0, 5\)"):
        TAKE(normal(0, 5), [0], device=device)


def test_a_fault_ends_a_search_that_would_never_end(device):
    find = elementwise("raw T x", "int32 k", "k = 0; while (x[k] != 9) k++", "find")
    assert find(np.arange(12), size=1, device=device).tolist() == [9]
    with pytest.raises(IndexError, match="index 5 "):
        find(np.arange(5), size=1, device=device)


def test_a_pointer_from_a_bad_index_writes_nothing(device):
    kernel = elementwise(
        "int64 k", "raw int64 y", "long long* p = &y[k]; p[0] = 1; *(p + 1) = 2", "p"
    )
    y = opsmith.to_device(np.zeros(4, "int64"), device)
    kernel([1], y)
    with pytest.raises(IndexError):
        kernel([-1], y)
    assert opsmith.to_device(y, "cpu").tolist() == [0, 1, 2, 0]


def test_unchecked(device):
    code = "int at[] = {0, i}; y[i] = x[at] + x.size() + x.strides()[0] + x.ndim"
    kernel = ElementwiseKernel("raw T x", "raw T y", code, unchecked=True)
    assert_same(kernel(np.arange(6).reshape(2, 3), size=5, device=device), np.arange(5) + 32)


def test_a_raw_input_may_be_the_output(device):
    flip = elementwise("raw T x", "T y", "y = x[_ind.size() - 1 - i]", "flip")
    x = np.arange(100)
    assert_same(flip(x, x, device=device), np.arange(100)[::-1])


def test_raw_float16_and_bool(device):
    code = "y[i] = x[i] > 1 ? x[i] : 0; y[i] *= 1.5; seen[i] = 0; seen[i] |= 4 * flags[i]"
    kernel = elementwise("raw T x, raw bool flags", "raw T y, raw bool seen", code, "narrow")
    y, seen = kernel(np.float16([1, 2, 3]), np.array([True, False, True]), size=3, device=device)
    assert_same(y, np.float16([0, 3, 4.5]))
    assert seen.view("uint8").tolist() == [1, 0, 1]


def test_raw_in_a_reduction(device):
    kernel = reduce("int64 k, raw T x", "T y", "x[k]", "a + b", "y = a", 0, "gathered")
    assert kernel([1, 2, 2], normal(3), device=device) == pytest.approx(normal(3) @ [0, 1, 2])
    with pytest.raises(IndexError, match="gathered: index 3 "):
        kernel([1, 3, 2], normal(3), device=device)


def test_division_by_zero_and_assertions_raise(device):
    kernel = elementwise("T x, T y", "T z", "assert(x != 5); z = x / y + x % y", "divide")
    assert kernel(np.int32([7]), 2, device=device).tolist() == [4]
    with pytest.raises(ValueError, match="divide: integer division by zero"):
        kernel(np.int32([7]), 0, device=device)
    with pytest.raises(RuntimeError, match=r"divide: assert\(x != 5\) failed"):
        kernel(np.int32([5]), 1, device=device)
    if device == "cpu" and sys.platform == "linux" and "clang" not in os.environ.get("CXX", ""):
        with pytest.raises(ValueError, match="lowest value by -1"):
            kernel(np.int32([-(2**31)]), -1)


@pytest.mark.parametrize("step", [1, 2, -2])
def test_pointers_step_through_elements_whatever_the_strides(device, step):
    code = "const T* from = &x[0]; T* to = &(y[0]); to[i] = from[i]"
    kernel = ElementwiseKernel("raw T x", "raw T y", code)
    x, whole, expected = np.arange(1, 9), np.zeros(8, int), np.zeros(8, int)
    expected[::step] = x[::step]
    for _ in range(2):
        kernel(x[::step], whole[::step], size=8 // abs(step), device=device)
        np.testing.assert_array_equal(whole, expected)
