"""The gradients of pick, sort and topk, which send each value back to where it came from."""

import numpy as np
import pytest
from helpers import assert_same, normal
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes
from layouts import LAYOUTS
from sorting import stable_order

import opsmith
from opsmith import ffi, npx, vjp

FLOATS = st.sampled_from(["float16", "float32", "float64"])
# Short rows that are cleared in groups, long ones, and both across the threads.
LARGE = [((30_001, 3), 1), ((3, 30_001), 1), ((30_001, 3), 0), ((50, 20, 70), 1), ((70_001,), 0)]


def put(data, index, grad, axis):
    result = np.zeros(data.shape, data.dtype)
    np.put_along_axis(result, index, grad.reshape(index.shape), axis)
    return result


def check_pick(data, axis, mode="clip", keepdims=False):
    count, shape = data.shape[axis], list(data.shape)
    shape[axis] = 1
    index = np.random.default_rng(0).integers(-count - 1, 2 * count, shape)
    y, pullback = vjp(npx.pick, data, index, axis=axis, mode=mode, keepdims=keepdims)
    grad = normal(*y.shape, dtype=y.dtype)
    taken = np.arange(count).take(index, mode=mode)
    assert_same(pullback(grad)[0], put(np.array(data, y.dtype), taken, grad, axis))
    assert pullback(grad)[1] is None


def check_ranked(op, data, axis, **options):
    y, pullback = vjp(op, data, axis=axis, **options)
    assert_same(y, op(data, axis, **options))
    grad = normal(*y.shape, dtype=y.dtype)
    rows, along = (data.ravel(), 0) if axis is None else (data, axis)
    rows = np.array(rows, y.dtype)
    order = stable_order(rows, along, options["is_ascend"]).take(range(y.shape[along]), along)
    assert_same(pullback(grad)[0], put(rows, order, grad, along).reshape(data.shape))


@given(array_shapes(), FLOATS, st.sampled_from(["clip", "wrap"]), st.booleans(), st.data())
def test_pick(shape, dtype, mode, keepdims, data):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    check_pick(normal(*shape, dtype=dtype), axis, mode, keepdims)


@given(array_shapes(min_side=0), FLOATS, st.booleans(), st.data())
def test_sort_and_topk_with_ties_and_nan(shape, dtype, is_ascend, data):
    x = np.random.default_rng(0).choice([0.0, -0.0, 1, 2, np.nan], shape).astype(dtype)
    axis = data.draw(st.none() | st.integers(-len(shape), len(shape) - 1))
    k = data.draw(st.integers(-1, x.size if axis is None else shape[axis]))
    check_ranked(npx.sort, x, axis, is_ascend=is_ascend)
    check_ranked(npx.topk, x, axis, k=k, ret_typ="value", is_ascend=is_ascend)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("shape", "axis"), LARGE, ids=str)
def test_large(threads, shape, axis):
    opsmith.set_num_threads(threads)
    check_pick(normal(*shape), axis)
    check_ranked(npx.sort, normal(*shape), axis, is_ascend=True)
    check_ranked(npx.topk, normal(*shape), axis, k=2, ret_typ="value", is_ascend=False)


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.__name__)
def test_any_layout(layout):
    check_pick(layout(normal(3, 4, 5)), 1)
    check_ranked(npx.sort, layout(normal(3, 4, 5)), None, is_ascend=False)


def test_descending():
    y, pullback = vjp(npx.sort, [1.0, 3.0, 2.0], descending=True)
    assert (y.tolist(), pullback([4, 5, 6])[0].tolist()) == ([3, 2, 1], [6, 4, 5])


@pytest.mark.parametrize("dtype", ["int64", "uint8", "float16"])
def test_topk_of_both(dtype):
    (_, indices), pullback = vjp(npx.topk, [1.0, 3.0, 2.0], k=2, ret_typ="both", dtype=dtype)
    assert_same(indices, np.array([1, 2], dtype))
    assert_same(pullback([4, 5])[0], np.array([0.0, 4, 5]))


@pytest.mark.parametrize("ret_typ", ["indices", "mask"])
def test_positions_have_no_gradient(ret_typ):
    with pytest.raises(TypeError, match=f"topk: ret_typ='{ret_typ}' has no gradient"):
        vjp(npx.topk, normal(3), ret_typ=ret_typ, dtype="float32")


@pytest.mark.parametrize("op", [npx.sort, npx.topk])
def test_a_device_is_not_replaced_by_the_cpu(op):
    with pytest.raises(RuntimeError, match="only on the CPU"):
        vjp(op, normal(3), device="opencl")


@pytest.mark.parametrize(
    ("values", "index", "like"), [(3, 2, (3, 2)), (2, 2, (3, 2)), (3, 3, (3, 0))]
)
def test_the_packed_function_checks_its_sizes(values, index, like):
    with pytest.raises(ValueError, match="scatter"):
        ffi.get_function("npx.scatter")(
            np.ones(values), np.zeros(index), np.ones(like), 1, "clip", None
        )
