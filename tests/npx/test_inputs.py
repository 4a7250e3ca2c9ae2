"""What every operator accepts as an array: layouts, dtypes and other libraries' tensors."""

import inspect

import numpy as np
import pytest
from helpers import assert_close, assert_right, assert_same, check, normal, refuses, result_dtype
from layouts import LAYOUTS
from samples import LARGE, SMALL

from opsmith import npx

every_call = pytest.mark.parametrize("call", SMALL.values(), ids=SMALL)
every_layout = pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.__name__)


class Foreign:
    """Another library's tensor, which offers DLPack and nothing else."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


def each_converted(call, convert):
    """Yield each argument's name, with the arguments in which that one is converted."""
    for position, name in enumerate(call.arrays):
        args = call.args
        args[position] = convert(args[position])
        yield name, args


@every_layout
@pytest.mark.parametrize("name", SMALL)
def test_any_layout(name, layout):
    for _, args in each_converted(SMALL[name], layout):
        check(SMALL[name].op, *args, **SMALL[name].options)
    check(LARGE[name].op, *map(layout, LARGE[name].args), **LARGE[name].options)


@every_layout
@pytest.mark.parametrize("shape", [(3,), (1, 3)], ids=str)
def test_known_softmax_in_any_layout(layout, shape):
    y = npx.softmax(layout(np.arange(3, dtype="float32").reshape(shape)))
    assert_close(y, np.reshape([0.090031, 0.244728, 0.665241], shape), atol=1e-6)


@every_layout
def test_length_in_any_layout(layout):
    check(npx.softmax, normal(2, 3, 5), length=layout(np.arange(6).reshape(2, 3)))


@every_call
@pytest.mark.parametrize("kept", [np.s_[:1], np.s_[..., :1]], ids=["first-axis", "last-axis"])
def test_broadcast(call, kept):
    for _, args in each_converted(call, lambda array: np.broadcast_to(array[kept], array.shape)):
        check(call.op, *args, **call.options)


@every_call
def test_lists(call):
    check(call.op, *(arg.tolist() for arg in call.args), **call.options)


def test_scalars():
    assert_same(npx.activation(-2.0), np.array(0.0))
    assert_same(npx.activation(np.float32(2)), np.array(2, "float32"))


@every_call
def test_dlpack(call):
    for _, args in each_converted(call, Foreign):
        assert_same(call(*args), call())


@every_call
def test_pytorch_tensors(call, torch):
    assert_same(call(*map(torch.from_numpy, call.args)), call())
    args = [torch.from_numpy(np.asfortranarray(arg)) for arg in call.args]
    assert_right(call(*args), call.op.__name__, call.args, call.options)


@every_call
def test_tensor_that_requires_grad_is_refused_with_the_remedy(call, torch):
    def convert(array):
        return torch.tensor(array, dtype=torch.float32, requires_grad=True)

    for name, args in each_converted(call, convert):
        refuses(TypeError, rf"{name}\b.*\bdetach", call.op, *args, **call.options)


@every_call
def test_masked_array_is_refused_with_the_remedy(call):
    for name, args in each_converted(call, np.ma.masked_array):
        refuses(TypeError, rf"{name}\b.*\bfilled", call.op, *args, **call.options)


@every_call
@pytest.mark.parametrize("dtype", ["float16", "float64", "int8", "uint16", "int64", "bool"])
def test_promotion(call, dtype):
    def convert(array):
        return (3 * np.abs(array)).astype(dtype)

    for _, args in each_converted(call, convert):
        check(call.op, *args, **call.options)
    check(call.op, *map(convert, call.args), **call.options)


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("call", LARGE.values(), ids=LARGE)
def test_float16_is_computed_in_float32(call):
    args = [arg.astype("float16") for arg in call.args]
    dtype = result_dtype(call.op.__name__, args, call.options)
    assert_same(call(*args), call(*(arg.astype("float32") for arg in args)).astype(dtype))


def test_integers_take_the_dtype_of_float16():
    check(npx.fully_connected, np.array([[1, 2]], "int64"), np.array([[0.5, 2]], "float16"))


@every_call
@pytest.mark.parametrize("dtype", ["complex64", "longdouble", "str", "object", "timedelta64[s]"])
def test_other_dtypes_are_refused(call, dtype):
    if dtype == "longdouble" and np.finfo(dtype).bits == 64:
        pytest.skip("longdouble is float64 here")
    for name, args in each_converted(call, lambda array: array.astype(int).astype(dtype)):
        refuses(TypeError, name, call.op, *args, **call.options)


@every_call
@pytest.mark.parametrize(
    "junk",
    ["text", {"a": 1}, object(), [[1.0], [2.0, 3.0]]],
    ids=["str", "dict", "object", "ragged"],
)
def test_what_is_no_array_is_refused(call, junk):
    for name, args in each_converted(call, lambda array: junk):
        refuses((TypeError, ValueError), name, call.op, *args, **call.options)


@pytest.mark.parametrize("op", [npx.softmax, npx.activation], ids=lambda op: op.__name__)
def test_as_many_dimensions_as_numpy_allows(op):
    x = normal(2, 3)
    assert_same(op(x.reshape(*[1] * 62, 2, 3)).reshape(2, 3), op(x))


@pytest.mark.parametrize("op", [npx.softmax, npx.activation], ids=lambda op: op.__name__)
def test_input_too_large_to_copy(op):
    with pytest.raises(MemoryError):
        op(np.broadcast_to(np.float32(1), (2**30, 2**30)))


@every_call
def test_unknown_keyword_is_refused(call):
    with pytest.raises(TypeError, match="no_such_option"):
        call(no_such_option=1)


@every_call
def test_arrays_may_be_passed_by_name(call):
    assert_same(call.op(**call.arrays, **call.options), call())


@every_call
def test_help_shows_the_signature_and_the_docs(call):
    parameters = list(inspect.signature(call.op).parameters)
    assert parameters[: len(call.arrays)] == list(call.arrays)
    assert "out" in parameters
    assert inspect.getdoc(call.op)


@pytest.mark.parametrize("name", SMALL)
def test_nothing_is_cached_by_address(name):
    call = LARGE[name]
    args = call.args
    call(*args)
    for arg in args:
        arg[...] = np.flip(arg)
    check(call.op, *args, **call.options)


def test_tuning_options_change_nothing():
    norm, pool = SMALL["batch_norm"], SMALL["pooling"]
    assert_same(norm(cudnn_off=True, min_calib_range=-1.0, max_calib_range=1.0), norm())
    assert_same(pool(cudnn_off=True), pool())
