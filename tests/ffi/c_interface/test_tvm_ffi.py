"""Our functions as tvm-ffi's."""

import sys

import numpy as np
import pytest
from helpers import assert_same, normal
from samples import OPERATORS

from opsmith import ffi, npx

X = np.array([[1.0, -2.0, 3.0]])


@pytest.fixture(scope="module")
def tvm_ffi(tmp_path_factory):
    module = pytest.importorskip("tvm_ffi")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPSMITH_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        ffi.to_tvm_ffi("npx.relu")
    return module


def test_convolution(tvm_ffi):
    convolution = ffi.to_tvm_ffi("npx.convolution")
    x, weight = normal(1, 3, 9, 8).swapaxes(2, 3), normal(4, 3, 3, 3)
    pad = tvm_ffi.Shape([1, 0])
    got = convolution(tvm_ffi.from_dlpack(x), weight, None, None, None, (2, 1), None, pad, None, 1)
    assert isinstance(convolution, tvm_ffi.Function)
    assert isinstance(got, tvm_ffi.Tensor)
    assert_same(np.from_dlpack(got), npx.convolution(x, weight, stride=(2, 1), pad=(1, 0)))


def test_dtypes_several_results_and_out(tvm_ffi):
    topk, out = ffi.to_tvm_ffi("npx.topk"), np.zeros((1, 2))
    values, indices = topk(X, 1, 2, "both", False, tvm_ffi.dtype("int32"), out)
    assert np.from_dlpack(values).tolist() == out.tolist() == [[3, 1]]
    assert_same(np.from_dlpack(indices), np.array([[2, 0]], "i4"))


def test_pytorch_tensors(tvm_ffi, torch):
    x = torch.tensor(X)
    got = ffi.to_tvm_ffi("npx.softmax")(x, -1, None, 2.0, False)
    torch.testing.assert_close(torch.from_dlpack(got), torch.softmax(x / 2, -1))


@pytest.mark.parametrize(
    ("axis", "error", "message"),
    [
        (5, np.exceptions.AxisError, "sort: axis 5 is out of bounds"),
        ("last", TypeError, "sort: axis must be an integer, got 'last'"),
        ({}, TypeError, "sort: axis cannot be this ffi.Map"),
    ],
)
def test_errors(tvm_ffi, axis, error, message):
    with pytest.raises(error, match=message):
        ffi.to_tvm_ffi("npx.sort")(X, axis, True)


def test_global_functions(tvm_ffi, operators):
    ffi.register_function("python.shout", str.upper, override=True)
    names = ffi.register_with_tvm_ffi()
    native = {f"opsmith.npx.{record.name}" for record in OPERATORS if record.packed}
    assert {name for name in names if ".npx." in name} == native
    assert np.from_dlpack(tvm_ffi.get_global_func("opsmith.npx.relu")(X)).tolist() == [[1, 0, 3]]
    assert tvm_ffi.get_global_func("opsmith.test.answer")() == 42
    assert tvm_ffi.get_global_func("opsmith.python.shout")("a longer text") == "A LONGER TEXT"


def test_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "tvm_ffi", None)
    with pytest.raises(ImportError, match=r"to_tvm_ffi needs apache-tvm-ffi.*opsmith\[tvm-ffi\]"):
        ffi.to_tvm_ffi("npx.relu")
