"""What a Weight holds, for every dtype, layout and format."""

import copy
import gc
import sys
import weakref

import numpy as np
import pytest
from helpers import assert_same, normal, planted, refuses, run_python
from layouts import LAYOUTS
from weights import FLOAT_FORMATS, FORMATS, dtype_named

from opsmith import Weight, ffi, npx, prepare
from opsmith._core.described import Described

INTEGERS = ["bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"]


def rounded(array, name):
    """What the format holds, as the dtype that it stands for."""
    stored = array.astype("float64").astype(dtype_named(name))
    return stored.astype("float64" if name == "float64" else "float32")


@pytest.mark.parametrize("source", [*INTEGERS, *FLOAT_FORMATS])
def test_every_dtype_into_every_format(every_target, source):
    # Longer than a piece of a cast, and enough for the threads. float32 holds each value, since
    # ml_dtypes would round a float64 twice.
    values = normal(37, 1100) * 20
    array = (abs(values) if source.startswith("u") else values).astype(dtype_named(source))
    for each in (array, array.T, array[:5, ::3]):
        for name in FLOAT_FORMATS:
            assert_same(np.asarray(prepare(each, name)), rounded(each, name))
        own = each.astype("float64") if source in INTEGERS else each
        weight = prepare(each)
        assert (weight.dtype, weight.format) == (own.dtype, own.dtype.name)
        assert np.asarray(weight).tobytes() == own.tobytes()


@pytest.mark.parametrize("name", [None, *FORMATS])
def test_any_layout(name):
    array = normal(9, 70)
    want = np.asarray(prepare(array, name))
    for layout in LAYOUTS:
        assert_same(np.asarray(prepare(layout(array), name)), want)
    assert_same(np.asarray(prepare(array.tolist(), name or "float32")), want)
    repeated = np.broadcast_to(array[0], (3, 70))
    assert_same(np.asarray(prepare(repeated, name)), want[[0, 0, 0]])


@pytest.mark.parametrize("shape", [(), (0,), (0, 5), (5, 0), (2, 3, 4, 5), (1,) * 64])
def test_any_shape(shape):
    array = np.full(shape, 1.5, "float32")
    weight = prepare(array, "float16")
    assert (weight.shape, weight.ndim, weight.size) == (shape, array.ndim, array.size)
    assert weight.nbytes == 2 * array.size
    assert_same(np.asarray(weight), array)


@pytest.mark.parametrize("name", ["float64", "float32", "bfloat16"])
def test_subnormals_become_zero(every_target, name):
    least = np.finfo("float64" if name == "float64" else "float32").tiny
    values = np.tile([least, -least, least / 2, -least / 64, 0, 1, np.inf, np.nan], 9001)
    want = np.where(abs(values) < least, 0, values)
    for weight in (prepare(values.astype(dtype_named(name))), prepare(values, name)):
        assert_same(np.asarray(weight, "float64"), want.astype("float64"))


def test_the_subnormals_of_float16_stay(every_isa):
    values = np.arange(2000, dtype="uint16").view("float16")
    assert_same(np.asarray(prepare(values)), values)
    assert_same(np.asarray(prepare(values.astype("float64"), "float16")), values.astype("float32"))


@pytest.mark.parametrize(
    ("source", "name", "fits", "overflows"),
    [
        ("float32", "float16", 65519, 65520),
        ("float64", "float16", -65519.99, -1e300),
        ("bfloat16", "float16", 65280, 65536),
        ("uint16", "float16", 65504, 65535),
        ("int64", "float16", 65504, -(2**62)),
        ("float32", "bfloat16", 3.39e38, 3.4e38),
        ("float64", "bfloat16", 3.39e38, 1e39),
        ("float64", "float32", 3.4e38, 3.5e38),
    ],
)
def test_a_value_that_overflows_is_refused(every_target, source, name, fits, overflows):
    array = np.full((300, 400), fits, dtype_named(source))
    assert np.isfinite(prepare(array, name)).all()
    array[250, 7] = array[299, 399] = overflows
    for each, place in [(array, "250, 7"), (array.T, "7, 250"), (array[::-1], "0, 399")]:
        with pytest.raises(ValueError, match=rf"prepare: .* at \({place}\) .* large for {name}"):
            prepare(each, name)


@pytest.mark.parametrize("source", FLOAT_FORMATS)
@pytest.mark.parametrize("name", FLOAT_FORMATS)
def test_floats_keep_inf_and_nan(source, name):
    array = planted(normal(5, 7), np.s_[1, 2:5], [np.inf, -np.inf, np.nan])
    array = array.astype(dtype_named(source)).T[::-1]
    assert_same(np.asarray(prepare(array, name)), rounded(array, name))


def test_dtype_is_a_name_or_a_dtype():
    spellings = {
        "float16": ["float16", "f2", ">f2", np.float16, np.dtype("float16")],
        "bfloat16": ["bfloat16", dtype_named("bfloat16"), dtype_named("bfloat16").type],
        "float64": [float],
    }
    for name, each in spellings.items():
        assert {prepare([[1.0]], dtype).format for dtype in each} == {name}


def test_bfloat16_needs_no_ml_dtypes():
    code = """
        import pickle, sys, numpy as np, opsmith
        weight = pickle.loads(pickle.dumps(opsmith.prepare([[1.001, 3]], "bfloat16")))
        print(opsmith.npx.embedding(0, weight), np.asarray(weight), "ml_dtypes" in sys.modules)
    """
    assert run_python(code) == "[1. 3.] [[1. 3.]] False"


def test_bad_arguments():
    array = normal(2, 3)
    for dtype in ("fp16", "int32", np.complex64, bool):
        refuses(ValueError, "dtype must be one of .*'bfloat16", prepare, array, dtype)
    for dtype in (8, prepare(array, "float16")):
        refuses(TypeError, "dtype", prepare, array, dtype)
    for bad in (array.astype("complex64"), np.ma.array(array), None, Described((2, 3), "f4")):
        refuses(TypeError, "weight", prepare, bad)
    refuses(ValueError, "weight", prepare, np.broadcast_to(True, (2**31, 2**31)))
    refuses(MemoryError, "weight", prepare, np.broadcast_to(True, (2**25, 2**25)))
    with pytest.raises(TypeError, match=r"opsmith\.prepare"):
        Weight(array)


def test_a_weight_is_prepared_only_once():
    weight = prepare(normal(2, 3))
    assert prepare(weight) is weight
    refuses(TypeError, r"np\.asarray", prepare, weight, "float16")


def test_it_is_immutable():
    array = normal(3, 4)
    weight = prepare(array)
    array[:] = 0
    np.asarray(weight)[:] = 0
    assert_same(np.asarray(weight), normal(3, 4))
    for name in ("shape", "ndim", "size", "dtype", "format", "nbytes", "other"):
        with pytest.raises(AttributeError):
            setattr(weight, name, 1)
    with pytest.raises(ValueError, match="without a copy"):
        np.asarray(weight, copy=False)
    assert copy.copy(weight) is copy.deepcopy(weight) is weight


def test_it_tells_its_size_and_is_freed():
    weight = prepare(normal(100, 64), "float16")
    assert repr(weight) == "Weight(shape=(100, 64), dtype=float32, format='float16')"
    assert 12_800 == weight.nbytes < sys.getsizeof(weight) < 13_000
    npx.fully_connected(normal(2, 64), weight)
    watched = weakref.ref(weight)
    del weight
    gc.collect(0)
    assert watched() is None


def test_the_packed_function_gives_a_handle_that_layers_take():
    packed, table = ffi.get_function("npx.prepare"), normal(4, 3)
    assert_same(npx.embedding([2], packed(table, None)), table[[2]])
    with pytest.raises(TypeError, match="takes 2 arguments"):
        packed(table, None, np.empty_like(table))
    with pytest.raises(TypeError, match="prepare: a Weight cannot be described"):
        packed(Described((4, 3), "float32"), None)
