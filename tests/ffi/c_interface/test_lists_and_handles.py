"""Lists of tensors and opaque handles, between Python, C++ and the C interface."""

import ctypes
import re
from pathlib import Path

import layouts
import numpy as np
import pytest
from helpers import assert_same, normal

import opsmith
from opsmith import ffi
from opsmith._core.described import Described

X = np.arange(6, dtype="float32").reshape(2, 3)


def test_the_library_has_the_headers_version():
    header = Path(opsmith.get_include(), "opsmith.h").read_text()
    (version,) = re.findall(r"#define OPSMITH_INTERFACE_VERSION (\d+)", header)
    assert ctypes.CDLL(opsmith.get_library()).opsmith_interface_version() == int(version) >= 2


@pytest.fixture(params=["from Python", "from C"])
def add_all(request, operators):
    if request.param == "from Python":
        return lambda terms, start: operators["add_all"](terms, start, None)
    return lambda terms, start: operators["forward_list"]("test.add_all", terms, start, None)


@pytest.mark.parametrize("count", [0, 1, 3, 1024])
def test_lists_of_any_length(add_all, count):
    assert_same(add_all([X] * count, X), X * (count + 1))


def test_a_list_joins_the_promotion(add_all):
    terms = (X.astype("int8"), X.astype("float64"), X.tolist())
    assert_same(add_all(terms, X), 4 * X.astype("float64"))
    assert_same(add_all([X.astype("float16")], X.astype(int)), 2 * X.astype("float16"))


def test_listed_arrays_in_any_layout(add_all):
    x = np.round(normal(40, 50) * 8)
    assert_same(add_all([layout(x) for layout in layouts.LAYOUTS], x), x * 11)


def test_out_may_be_in_the_list(operators):
    out = X.copy()
    assert operators["add_all"]([X, out], X, out) is out
    assert_same(out, 3 * X)


@pytest.mark.parametrize(
    ("terms", "error", "words"),
    [
        (X, TypeError, "terms must be a list of arrays, got ndarray"),
        (None, TypeError, "terms must be a list of arrays, got None"),
        ([X] * 1025, ValueError, "terms must have 0 to 1024 arrays, got 1025"),
        ([X, np.ma.array(X)], TypeError, "terms is a masked array"),
        ([X, X * 1j], TypeError, "terms has dtype complex64"),
        ([Described(X.shape, X.dtype)], TypeError, "only opsmith's own functions"),
    ],
)
def test_bad_lists(operators, terms, error, words):
    with pytest.raises(error, match=f"add_all: {words}"):
        operators["add_all"](terms, X, None)


def test_a_list_is_no_other_argument(operators):
    with pytest.raises(TypeError, match="data must be an array, got a list of arrays"):
        operators["forward_list"]("npx.relu", [X], None, None)


def test_a_list_reaches_a_python_callable(operators):
    ffi.register_function("test.stack", lambda arrays, _: np.stack(arrays), override=True)
    got = operators["forward_list"]("test.stack", [X.astype("int8")] * 2, None, None)
    assert_same(got, np.stack([X, X]).astype("int8"))


def test_a_handle_lives_as_long_as_its_last_reference(operators):
    before = operators["living"]()
    ffi.register_function("test.same", lambda handle: handle, override=True)
    first = operators["box"](7, "test.box")
    second = operators["forward_handle"]("test.same", first)
    del first
    assert (operators["unbox"](second), operators["living"]()) == (7, before + 1)
    del second
    operators["box_unseen"]()
    assert operators["living"]() == before


def test_a_handle_is_checked(operators):
    with pytest.raises(TypeError, match=r"has type 'other', but 'test\.box' is needed"):
        operators["unbox"](operators["box"](7, "other"))
    with pytest.raises(TypeError, match="boxed must be a handle, got 7"):
        operators["unbox"](7)
    with pytest.raises(TypeError, match="axis must be an integer, got a handle of type 'other'"):
        opsmith.npx.softmax(X, operators["box"](7, "other"))
