"""Calls through the C interface follow the rules of calls from Python."""

import ctypes
import inspect

import layouts
import numpy as np
import pytest
from helpers import assert_same, normal
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from samples import LARGE, SMALL, native

from opsmith import ffi, npx
from opsmith.bench._worker.adapters.for_opsmith.c_interface import Tensor, describe

# Those that DLPack can describe.
LAYOUTS = [
    layouts.strided,
    layouts.padded_rows,
    layouts.reversed_axes,
    layouts.reversed_first_axis,
    layouts.fortran,
    layouts.unaligned,
]
DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
X = np.array([[1.0, -2.0, 3.0]])


def positional(sample, *arrays, **extra):
    """Return the packed function's name and arguments for a call of the Python one."""
    name = f"npx.{sample.op.__name__}"
    bound = inspect.signature(sample.op).bind(*arrays, **sample.options, **extra)
    bound.apply_defaults()
    return name, *map(bound.arguments.get, inspect.signature(ffi.get_function(name)).parameters)


@pytest.mark.usefixtures("every_target")
def test_every_operator(call):
    for sample in native(LARGE).values():
        assert_same(call(*positional(sample, *sample.args)), sample())


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_in_and_out(call, layout):
    for sample in native(SMALL).values():
        want = sample()
        out = layout(np.zeros_like(want))
        assert call(*positional(sample, *map(layout, sample.args), out=out)) is None
        assert_same(out, want)
    x = normal(3, 4, 5)
    assert_same(call("npx.sort", layout(x), 1, True), np.sort(x, 1))


@pytest.mark.parametrize("first", DTYPES)
@pytest.mark.parametrize("second", ["i4", "f2", "f4", "f8"])
def test_mixed_dtypes(call, first, second):
    x, weight = np.arange(6).reshape(2, 3).astype(first), (4 * normal(2, 3)).astype(second)
    got = call("npx.fully_connected", x, weight, None, None, None, True)
    assert_same(got, npx.fully_connected(x, weight))
    assert_same(call("npx.pick", weight, x[:, 0], 1, "clip", False), npx.pick(weight, x[:, 0]))


def test_every_float16_survives(call):
    x = np.arange(2**16, dtype="u2").view("f2")
    assert_same(call("npx.dropout", x, 0.0), x)


def test_rounding_to_float16(call):
    halves = np.arange(0x7C00, dtype="u2").view("f2")
    below, steps = halves[:, None], np.array([0.25, 0.5, 0.75], "f2")
    # Each float16 plus a fraction of the step to the next one: ties and overflow included.
    gaps = np.maximum(np.exp2(np.floor(np.log2(np.maximum(below, 2.0**-14), dtype="f8")) - 10), 0)
    x = np.concatenate([below, gaps.astype("f2")], axis=1)
    weight = np.stack([np.ones(3, "f2"), steps], axis=1)
    with np.errstate(over="ignore"):
        want = (x.astype("f8") @ weight.astype("f8").T).astype("f2")
    assert_same(call("npx.fully_connected", x, weight, None, None, None, True), want)


@given(hnp.arrays(st.sampled_from(DTYPES), hnp.array_shapes(min_dims=0, min_side=0)), st.data())
def test_any_view(call, x, data):
    view = x[data.draw(hnp.basic_indices(x.shape, allow_newaxis=True))]
    view = np.asarray(view).T
    assert_same(call("npx.sigmoid", view), npx.sigmoid(view))
    assert_same(call("npx.argsort", view, None, True, "int32"), npx.argsort(view, None, True, "i4"))


def test_several_results_and_result_dtype(call):
    values, indices = call("npx.topk", X, 1, 2, "both", False)
    assert (values.tolist(), indices.tolist()) == ([[3, 1]], [[2, 0]])
    got = call("npx.softmax", X, 1, None, None, False, "float16")
    assert_same(got, npx.softmax(X, dtype="float16"))


def test_ignored_bias_does_not_widen_the_result(call):
    x = np.ones((1, 1), "f4")
    assert_same(call("npx.fully_connected", x, x, np.array([5.0]), True, None, True), x)


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, np.flipud, layouts.strided])
@pytest.mark.parametrize("stored", ["float16", "int8", "float32"])
def test_matrices_of_any_dtype_and_layout(call, layout, stored):
    x, weight = normal(2, 70), layout((normal(90, 70) * 20).astype(stored))
    got = call("npx.fully_connected", x, weight, None, None, None, True)
    assert_same(got, npx.fully_connected(x, weight))
    assert_same(call("npx.batch_dot", x, weight, False, True), got)


def test_out_that_overlaps_an_input(call):
    memory, weight = normal(5, 4), normal(4, 4)
    want = npx.fully_connected(memory[:4], weight)
    call("npx.fully_connected", memory[:4], weight, None, None, None, True, memory[1:])
    assert_same(memory[1:], want)


def train(call, mean, variance, x=None):
    x = normal(6, 3) if x is None else x
    arguments = (x, np.ones(3), np.zeros(3), mean, variance, 1e-3, 0.9, False, False, 1)
    return call("npx.batch_norm.training", *arguments)


def test_running_statistics_are_updated(call):
    mean, variance = layouts.strided(np.zeros(3, "f4")), np.ones(3, "f2")
    theirs = mean.copy(), variance.copy()
    want = npx.batch_norm(normal(6, 3), np.ones(3), np.zeros(3), *theirs, training=True)
    assert_same(train(call, mean, variance), want)
    assert_same(mean, theirs[0])
    assert_same(variance, theirs[1])


def test_running_statistics_that_cannot_be_updated(call):
    ones = np.ones(3)
    with pytest.raises(ValueError, match="may share memory, but both are written"):
        train(call, ones, ones)
    with pytest.raises(TypeError, match="running_var is updated in place, so it must hold floats"):
        train(call, ones, np.ones(3, int))
    with pytest.raises(ValueError, match="gamma"):
        train(call, ones, np.ones(3), normal(6, 4))
    assert_same(ones, np.ones(3))


def spoiled(**fields):
    tensor = describe(X)
    for name, value in fields.items():
        is_list = isinstance(value, list)
        setattr(tensor, name, (ctypes.c_int64 * len(value))(*value) if is_list else value)
    return tensor


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((), TypeError, "data must be an array, got None"),
        ((3,), TypeError, "data must be an array, got 3"),
        ((X, None, None), TypeError, "takes 2 arguments, got 3"),
        ((X, 1), TypeError, "out must be an array or None, got 1"),
        ((X, np.zeros(3)), ValueError, r"out has shape \(3,\), but the result has shape \(1, 3\)"),
        ((X, X.astype("f4")), TypeError, "out has dtype float32, but the result has dtype float64"),
        ((X, spoiled(strides=[0, 0])), ValueError, "out is written to, but its elements overlap"),
        ((spoiled(device_type=2),), TypeError, "data is on a device of type 2"),
        ((spoiled(code=4, bits=32),), TypeError, "data has the dtype of code 4, 32 bits and 1 "),
        ((spoiled(lanes=2),), TypeError, "data has the dtype .* 2 lanes"),
        ((spoiled(ndim=65),), ValueError, "data must have 0 to 64 axes, got 65"),
        ((spoiled(shape=None),), ValueError, "data has 2 axes, but a null shape"),
        ((spoiled(shape=[1, -3]),), ValueError, "data has a negative size"),
        ((spoiled(shape=[2**40, 2**40]),), ValueError, "data of shape .* is too large"),
        ((spoiled(strides=[1, 2**62]),), ValueError, "data of shape .* is too large"),
        ((spoiled(data=None),), ValueError, "data has elements, but null data"),
    ],
)
def test_bad_arguments(call, arguments, error, message):
    with pytest.raises(error, match=f"^relu: {message}"):
        call("npx.relu", *arguments)


@pytest.mark.parametrize(
    ("axis", "dtype", "message"),
    [
        (X, None, "axis must be an integer, got an array"),
        (1, "float", "dtype must name a dtype, as 'float32' does, got 'float'"),
        (1, "int8", "dtype must be float16, bfloat16, float32 or float64, got 'int8'"),
        (1, 10, "dtype must be a string, got 10"),
    ],
)
def test_bad_options(call, axis, dtype, message):
    with pytest.raises(TypeError, match=f"^softmax: {message}"):
        call("npx.softmax", X, axis, None, None, False, dtype)


def test_offset_null_strides_and_empty_null_data(call):
    assert call("npx.relu", spoiled(shape=[1, 2], strides=None, byte_offset=8)).tolist() == [[0, 3]]
    assert call("npx.relu", spoiled(shape=[0, 2], data=None)).shape == (0, 2)


def test_pytorchs_own_dlpack_tensor(call, torch):
    x = torch.randn(4, 6, generator=torch.Generator().manual_seed(0))[1:, ::2].T
    capsule = torch.utils.dlpack.to_dlpack(x)
    address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
        ("PyCapsule_GetPointer", ctypes.pythonapi)
    )(capsule, b"dltensor")
    assert_same(call("npx.relu", Tensor.from_address(address)), torch.relu(x).numpy())


def test_bfloat16(call):
    bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
    x = normal(50, 40).astype(bfloat16)
    out = np.zeros_like(x)
    tensors = [describe(array.view("uint16")) for array in (x, out)]
    for tensor in tensors:
        tensor.code = 4
    call("npx.sigmoid", *tensors)
    assert_same(out, npx.sigmoid(x))
