"""Where results go: a new array, or `out`, which may overlap the inputs."""

import families
import numpy as np
import pytest
from helpers import assert_right, assert_same, refuses
from layouts import WRITABLE_LAYOUTS, read_only
from samples import LARGE, SMALL

from opsmith import npx

every_call = pytest.mark.parametrize("call", SMALL.values(), ids=SMALL)
every_size = pytest.mark.parametrize(
    "call",
    [*SMALL.values(), *LARGE.values()],
    ids=[f"{name}-{size}" for size in ("small", "large") for name in SMALL],
)


def first_input_as_out(args, want):
    """Return the first input, or a part of it. One that is too small first moves into `out`."""
    if (args[0].shape, args[0].dtype) == (want.shape, want.dtype):
        return args[0]
    if args[0].nbytes >= want.nbytes:
        return np.ndarray(want.shape, want.dtype, args[0])
    out = np.zeros_like(want)
    first = np.ndarray(args[0].shape, args[0].dtype, out)
    first[...], args[0] = args[0], first
    return out


@every_call
def test_result_is_a_new_array_or_a_read_only_view(call):
    args = call.args
    y = call(*args)
    assert type(y) is np.ndarray
    is_view = call.op.__name__ in families.listed("VIEWS")
    assert y.flags.writeable != is_view
    assert any(np.shares_memory(y, other) for other in [*args, call(*args)]) == is_view


@every_size
@pytest.mark.parametrize("layout", [np.copy, *WRITABLE_LAYOUTS], ids=lambda f: f.__name__)
def test_out_is_filled_and_returned(call, layout):
    want = call()
    out = layout(np.full_like(want, np.nan if want.dtype.kind == "f" else -7))
    assert call(out=out) is out
    assert_same(np.array(out, want.dtype), want)


@every_call
def test_out_of_float16(call):
    args = [arg.astype("float16") for arg in call.args]
    want = call(*args)
    assert_same(call(*args, out=np.zeros_like(want)), want)


@every_size
@pytest.mark.usefixtures("every_target")
def test_nothing_is_written_around_out(call):
    want = call()
    buffer = np.full(want.size + 128, 7, want.dtype)
    call(out=buffer[64:-64].reshape(want.shape))
    assert_same(buffer, np.pad(want.ravel(), 64, constant_values=7))


@every_size
@pytest.mark.usefixtures("every_target")
def test_in_place(call):
    want, args = call(), call.args
    out = first_input_as_out(args, want)
    assert_same(call(*args, out=out), want)


@every_size
@pytest.mark.parametrize("shift", [0, 1, -1, 17])
def test_out_overlaps_any_input(call, shift):
    want = call()
    for position, array in enumerate(call.args):
        buffer = np.zeros(max(array.nbytes, want.nbytes) + 256, "uint8")
        args = call.args
        args[position] = np.ndarray(array.shape, array.dtype, buffer, offset=64)
        args[position][...] = array
        out = np.ndarray(want.shape, want.dtype, buffer, offset=64 + shift * want.itemsize)
        assert_same(call(*args, out=out), want)


@every_size
def test_out_is_the_input_reversed(call):
    want, args = call(), call.args
    out = np.flip(first_input_as_out(args, want))
    assert_right(call(*args, out=out), call.op.__name__, call.args, call.options)


def test_shifted_out_does_not_feed_on_itself():
    x = np.array([1.0, 2, 3, 4])
    npx.fully_connected(x[:-1], np.array([[2.0]]), out=x[1:, None])
    assert_same(x, np.array([1.0, 2, 4, 6]))


def test_training_in_place():
    call = LARGE["batch_norm"]
    clean, args = call.args, call.args
    assert_same(call(*args, training=True, out=args[0]), call(*clean, training=True))
    assert_same(np.array(args[1:]), np.array(clean[1:]))


@every_call
@pytest.mark.parametrize(
    ("error", "spoil"),
    [
        (ValueError, lambda out: out.reshape(-1 if out.ndim != 1 else (-1, 1))),
        (ValueError, lambda out: out[None]),
        (ValueError, lambda out: out[1:]),
        (ValueError, read_only),
        (TypeError, lambda out: out.astype("float64")),
        (TypeError, lambda out: out.astype("float16")),
        (TypeError, lambda out: out.astype("int32")),
        (TypeError, np.ndarray.tolist),
        (TypeError, np.ma.masked_array),
    ],
    ids=["flat", "rank", "short", "read-only", "wide", "narrow", "integer", "list", "masked"],
)
def test_bad_out(call, error, spoil):
    out = spoil(np.zeros_like(call()))
    refuses(error, "out", call.op, *call.args, **call.options, out=out)
    assert not np.any(out)
