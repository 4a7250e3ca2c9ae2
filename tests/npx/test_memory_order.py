"""Large inputs that are not C-contiguous: read in place, or copied by our own kernel."""

import itertools
import tracemalloc
from functools import partial

import numpy as np
import pytest
from helpers import assert_same, normal, positive
from hypothesis import given, settings
from hypothesis import strategies as st

import opsmith
from opsmith import ffi, npx

contiguous = ffi.get_function("runtime.contiguous")
SHAPE = (3, 9, 17, 41)
ORDERS = list(itertools.permutations(range(4)))
ELEMENTWISE = [
    npx.relu,
    npx.sigmoid,
    partial(npx.activation, act_type="tanh"),
    partial(npx.leaky_relu, slope=2),
    partial(npx.leaky_relu, act_type="gelu"),
    partial(npx.leaky_relu, gamma=normal(9), act_type="prelu"),
]
NORM = [normal(9), normal(9, seed=1), normal(9, seed=2), positive(9)]


def stored(array, order, gap=0):
    """Return equal values whose axes lie in memory in this order, with a gap after each row."""
    padded = np.pad(array.transpose(order), [(0, 0)] * (array.ndim - 1) + [(0, gap)])
    return padded.copy()[..., : array.shape[order[-1]]].transpose(np.argsort(order))


@pytest.mark.usefixtures("every_target")
@settings(max_examples=60)
@given(data=st.data())
def test_copy_keeps_every_bit(dtype, data):
    sizes = st.sampled_from([1, 2, 3, 7, 16, 17, 70, 129, 600, 9000])
    shape = data.draw(st.lists(sizes, max_size=4).filter(lambda shape: np.prod(shape) < 4e5))
    noise = np.random.default_rng(0).bytes(int(np.prod(shape)) * np.dtype(dtype).itemsize)
    view = np.frombuffer(noise, dtype).reshape(shape)
    steps = [data.draw(st.sampled_from([1, 1, 1, 2, -1])) for _ in shape]
    view = view[(*(slice(data.draw(st.integers(0, 1)), None, step) for step in steps), ...)]
    if data.draw(st.booleans()):
        view = np.broadcast_to(view, (2, *view.shape))
    view = view.transpose(data.draw(st.permutations(range(view.ndim))))
    copy = contiguous(view, None)
    assert (copy.shape, copy.flags.c_contiguous) == (view.shape, True)
    assert copy.tobytes() == view.tobytes()


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("gap", [0, 3])
def test_any_order_gives_the_clean_result(dtype, gap):
    x = normal(*SHAPE).astype(dtype)
    x[1, 2, 3, 4:7] = np.nan, np.inf, -np.inf
    calls = [
        *ELEMENTWISE,
        lambda data: npx.batch_norm(data, *NORM),
        lambda data: npx.batch_norm(data, *[each.reshape(1, 9, 1, 1) for each in NORM]),
        lambda data: npx.batch_norm(data, *[np.resize(each, 17) for each in NORM], axis=-2),
        partial(npx.pooling, kernel=(3, 2), stride=(2, 1), pad=(1, 0)),
        partial(npx.pooling, kernel=2, pool_type="avg"),
        partial(npx.pooling, kernel=2, layout="NHWC"),
        partial(npx.pooling, global_pool=True),
    ]
    wanted = [call(x) for call in calls]
    for order in ORDERS:
        data = stored(x, order, gap)
        for call, want in zip(calls, wanted, strict=True):
            assert_same(call(data), want)


@pytest.mark.parametrize("gap", [0, 3])
@pytest.mark.parametrize("kind", ["float16", "int32", "bool", ">f4"])
def test_other_dtypes(kind, gap):
    x = (4 * normal(*SHAPE)).astype(kind)
    for call in ELEMENTWISE:
        assert_same(call(stored(x, (2, 1, 0, 3), gap)), call(x))


def test_broadcast_rows():
    x = np.broadcast_to(normal(200, 1, 50), (200, 7, 50))
    assert_same(npx.relu(x), np.maximum(x, 0))


def test_result_keeps_the_order_only_where_it_saves_a_copy():
    x = stored(normal(*SHAPE), (0, 2, 3, 1))
    for y in (npx.relu(x), npx.batch_norm(x, *NORM), npx.pooling(x, 2)):
        assert y.transpose(0, 2, 3, 1).flags.c_contiguous
    assert npx.softmax(x).flags.c_contiguous
    assert npx.relu(x[:1, :, :2]).flags.c_contiguous


@pytest.mark.parametrize("gap", [0, 3])
def test_out(gap):
    x = normal(*SHAPE)
    data = stored(x, (2, 1, 0, 3), gap)
    for out in (np.empty_like(x), np.empty_like(data), data):
        assert npx.relu(data, out) is out
        assert_same(out, np.maximum(x, 0))


def test_errors_speak_of_the_callers_shapes():
    x = stored(normal(*SHAPE), (0, 2, 3, 1))
    with pytest.raises(ValueError, match=r"\(3, 9, 17, 41\)"):
        npx.pooling(x, 20)
    with pytest.raises(ValueError, match="gamma"):
        npx.batch_norm(x, *NORM, axis=2)
    with pytest.raises(TypeError, match=r"^relu: out has dtype float64"):
        npx.relu(x, np.empty_like(x, "float64"))
    with pytest.raises(ValueError, match="act_type"):
        npx.activation(x, "bent")


def test_gradients():
    x, grad = normal(*SHAPE), normal(*SHAPE, seed=1)
    for op, rest in [(npx.sigmoid, []), (npx.batch_norm, NORM)]:
        want = opsmith.vjp(op, x, *rest)[1](grad)[0]
        assert_same(opsmith.vjp(op, stored(x, (0, 2, 3, 1)), *rest)[1](grad)[0], want)
    result, pullback = opsmith.vjp(npx.pooling, x, kernel=2)
    got = opsmith.vjp(npx.pooling, stored(x, (0, 2, 3, 1)), kernel=2)[1](result)
    assert_same(got[0], pullback(result)[0])


@pytest.mark.usefixtures("every_target")
def test_rows_of_a_large_slice(dtype):
    x = normal(7, 11, 30, 90).astype(dtype)
    for view in (x[..., :83], x[::-1, :, 1:, 2:], np.broadcast_to(x[:, :1], x.shape)):
        assert_same(npx.relu(view), np.maximum(view, 0))


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("shape", [(70, 131), (300, 5), (9, 40, 3), (3, 9, 37)])
def test_a_result_may_take_the_place_of_a_copy(dtype, shape):
    x, grad = normal(*shape).astype(dtype), normal(*shape, seed=1).astype(dtype)
    calls = [(npx.relu, [], {}), (npx.erf, [], {}), (npx.leaky_relu, [], {"act_type": "gelu"})]
    calls.append((npx.leaky_relu, [normal(shape[1])], {"act_type": "prelu"}))
    for axis in range(len(shape)):
        calls += [(op, [], {"axis": axis}) for op in (npx.softmax, npx.log_softmax)]
        calls += [
            (op, [grad > -1], {"axis": axis}) for op in (npx.masked_softmax, npx.masked_log_softmax)
        ]
    other_x, other_grad = np.asfortranarray(x), np.asfortranarray(grad)
    for op, rest, options in calls:
        want, pullback = opsmith.vjp(op, x, *rest, **options)
        got, other = opsmith.vjp(op, other_x, *map(np.asfortranarray, rest), **options)
        assert_same(got, want)
        for gradients in (pullback(other_grad), other(grad), other(other_grad)):
            assert_same(gradients[0], pullback(grad)[0])
    assert_same(other_x, x)
    assert_same(other_grad, grad)


def test_a_copy_and_its_result_share_their_memory():
    x = normal(200, 600)[:, ::2]
    pullback = opsmith.vjp(npx.sigmoid, x.copy())[1]
    for call in (npx.relu, npx.softmax, pullback):
        tracemalloc.start()
        call(x)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 1.5 * x.nbytes


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("width", [15, 16, 17, 33, 300])
def test_copies_of_bytes(width):
    for rows in (15, 64, 131):
        x = np.random.default_rng(0).integers(0, 256, (rows, 2 * width - 1), np.uint8)
        for view in (x[:, ::2], x[:, :width], x[:, ::-3], np.asfortranarray(x[:, :width])):
            assert_same(ffi.get_function("runtime.cast")(view, "uint8", None), view)


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("kind", ["int8", "float16", "float32", "float64"])
def test_topk_of_strided_and_repeated_values(kind):
    x = (30 * normal(4097)).astype(kind)
    for view in (x[::2], x[1::2], np.broadcast_to(x[0], 2100)):
        assert_same(npx.topk(view, k=5), np.argsort(-view.astype(float), kind="stable")[:5])


@pytest.mark.parametrize("count", [3, 200])
def test_embedding_in_a_transposed_table(count):
    table, data = normal(37, 70).T, np.arange(count) * 11 % 70
    assert_same(npx.embedding(data, table), table[data])


@pytest.mark.parametrize("pixels", [2, 16, 37, 9001])
def test_three_planes_become_pixels(every_target, dtype, pixels):
    x = normal(2, 3, pixels, dtype=dtype).mT
    assert_same(contiguous(x, None), x.copy())
