"""Arrays that end at an unreadable page, and geometry at the limits of the fast paths."""

import ctypes
import mmap
import time

import numpy as np
import pytest
from helpers import (
    assert_right,
    assert_same,
    channels_last,
    check,
    linux_only,
    normal,
    positive,
    run_python,
)

from opsmith import npx


def fenced(array, side):
    """Return a copy of `array` whose first or last byte lies next to a page that faults."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for fence in (0, page + room):
        address = ctypes.c_void_p(memory.ctypes.data + fence)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page if side == "start" else page + room - array.nbytes
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def check_fenced(op, *args, **options):
    want = check(op, *args, **options)
    for side in ("start", "end"):
        out = fenced(np.zeros_like(want), side)
        assert_same(op(*(fenced(arg, side) for arg in args), **options, out=out), want)


@linux_only
@pytest.mark.usefixtures("every_isa")
class TestStaysInsideItsArrays:
    @pytest.mark.parametrize("shape", [(1, 3), (3, 67), (37, 5), (2, 5, 19)])
    def test_rows_and_channels(self, shape, dtype):
        x, parameter = normal(*shape, dtype=dtype), positive(shape[1], dtype=dtype)
        check_fenced(npx.activation, x, act_type="tanh")
        check_fenced(npx.softmax, x, axis=1)
        check_fenced(npx.log_softmax, x, axis=1)
        check_fenced(npx.batch_norm, x, *[parameter] * 4)
        running = parameter.copy(), parameter.copy()
        check_fenced(npx.batch_norm, x, parameter, parameter, *running, training=True)
        check_fenced(npx.pick, x, np.full(shape[:-1], 99))

    @pytest.mark.parametrize(("rows", "outputs", "depth"), [(1, 7, 67), (5, 7, 19), (17, 19, 67)])
    def test_fully_connected(self, rows, outputs, depth, dtype):
        shapes = (rows, depth), (outputs, depth), (outputs,)
        check_fenced(npx.fully_connected, *(normal(*shape, dtype=dtype) for shape in shapes))

    @pytest.mark.parametrize("op", [npx.convolution, npx.deconvolution], ids=lambda op: op.__name__)
    @pytest.mark.parametrize(("channels", "groups"), [(3, 1), (17, 1), (5, 5), (2, 2), (10, 5)])
    @pytest.mark.parametrize(("kernel", "pad"), [(1, 0), (3, 1)])
    @pytest.mark.parametrize("stride", [1, 2, 3])
    def test_filters(self, op, channels, groups, kernel, pad, stride, dtype):
        x, bias = normal(2, channels, 7, 19, dtype=dtype), normal(channels, dtype=dtype)
        weight = normal(channels, channels // groups, kernel, kernel, dtype=dtype)
        options = {"stride": stride, "pad": pad, "num_group": groups}
        check_fenced(op, x, weight, bias, **options)
        check_fenced(op, channels_last(x), channels_last(weight), bias, **options, layout="NHWC")

    @pytest.mark.parametrize("channels", [1, 2, 3])
    def test_groups_with_more_filters_than_channels(self, channels, dtype):
        x = normal(2, 7, 19, 5 * channels, dtype=dtype)
        weight = normal(10 * channels, 3, 3, channels, dtype=dtype)
        check_fenced(npx.convolution, x, weight, pad=1, num_group=5, layout="NHWC")

    @pytest.mark.parametrize("pool_type", ["max", "avg"])
    @pytest.mark.parametrize("stride", [1, 2, 3, 9])
    def test_pooling(self, pool_type, stride, dtype):
        x = normal(2, 3, 7, 19, dtype=dtype)
        options = {"kernel": 3, "stride": stride, "pad": 1, "pool_type": pool_type}
        check_fenced(npx.pooling, x, **options)
        check_fenced(npx.pooling, channels_last(x), **options, layout="NHWC")


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize(
    ("shape", "stride"), [((17, 2, 2, 1), 2), ((1, 17, 2, 1), (1, 2)), ((2, 2, 2, 64), 2)]
)
def test_pointwise_convolution_whose_stride_leaves_one_window(shape, stride, dtype):
    x, weight = normal(*shape, dtype=dtype), normal(40, 1, 1, shape[-1], dtype=dtype)
    check(npx.convolution, x, weight, stride=stride, layout="NHWC")


@pytest.mark.usefixtures("every_isa")
def test_minus_infinity_survives_a_temperature_beyond_float32():
    x = np.array([-np.inf, 0, 0], "float32")
    assert_right(npx.softmax(x, temperature=1e46), "softmax", [x], {"temperature": 1e46})


def test_training_does_not_walk_the_rows_of_an_empty_batch():
    x, parameters = np.empty((2**31, 1, 0)), np.ones((4, 1))
    start = time.process_time()
    assert npx.batch_norm(x, *parameters, training=True).shape == x.shape
    assert time.process_time() - start < 0.5


def test_pooling_does_not_walk_the_rows_of_an_empty_window():
    x = np.empty((1, 1, 2**16, 2**16, 0))
    start = time.process_time()
    y = npx.pooling(x, kernel=(2**16, 2**16, 1), pad=(0, 0, 1), pool_type="sum")
    assert time.process_time() - start < 0.5
    assert_same(y, np.zeros((1, 1, 1, 1, 2)))


def test_depthwise_convolution_does_not_copy_the_gaps_of_a_wide_dilation():
    x, weight = normal(64, 512, 4), normal(512, 1, 3)
    start = time.process_time()
    y = npx.convolution(x, weight, dilate=200_000, pad=200_000, num_group=512)
    assert time.process_time() - start < 0.3
    assert_same(y, x * weight[:, :, 1])


def test_training_survives_a_reshape_by_another_thread():
    code = """
        import threading
        import numpy as np
        from opsmith import npx

        x, parameters, kept = np.ones((64, 4, 100_000), "f4"), np.ones((4, 4), "f4"), []

        def reshape():
            x.resize(x.size, refcheck=False)  # Frees the old sizes, but keeps the data.
            kept.append(np.empty((4096, 4, 1000), "u1"))  # Reuses their memory.

        thread = threading.Timer(0.002, reshape)
        thread.start()
        try:
            y = npx.batch_norm(x, *parameters, training=True)
        except np.exceptions.AxisError:  # The reshape came first.
            y = 1
        thread.join()
        print(np.all(y == 1))
    """
    assert run_python(code) == "True"
