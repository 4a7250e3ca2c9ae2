"""Products read an operand of any dtype in place, if one of its matrices' strides is 1."""

import tracemalloc

import numpy as np
import pytest
from helpers import assert_close, assert_same, linux_only, normal, planted
from methods import METHODS, forcing

import opsmith
from opsmith import npx
from opsmith._core.described import Described

# Rows, depth and columns, with remainders in every tile and block.
SIZES = [(1, 37, 71), (3, 531, 23), (21, 2101, 35), (70, 130, 5), (301, 3, 2), (2, 5, 3), (5, 1, 1)]
NARROW = ["float16", "bfloat16", "int8", "uint8", "bool", "int16", "int64"]


def stored_as(array, dtype):
    if dtype == "bfloat16":
        return array.astype(pytest.importorskip("ml_dtypes").bfloat16)
    if dtype == "bool":
        return array > 0
    return array.astype(dtype) if "float" in dtype else (array * 50).astype(int).astype(dtype)


def transposed(array):
    return array.swapaxes(-1, -2).copy().swapaxes(-1, -2)


def sliced(array):
    """Amid values that would spoil any sum."""
    outside = np.nan if array.dtype.kind in "fV" else 99
    wider = np.full([size + 3 for size in array.shape], outside, array.dtype)
    inside = wider[tuple(slice(1, -2) for _ in array.shape)]
    inside[...] = array
    return inside


def transposed_slice(array):
    return sliced(array.swapaxes(-1, -2)).swapaxes(-1, -2)


def reversed_rows(array):
    return np.flip(np.flip(array, range(array.ndim - 1)).copy(), range(array.ndim - 1))


def heads(array):
    return np.moveaxis(np.moveaxis(array, -2, 0).copy(), 0, -2)


def repeated_rows(array):
    return np.broadcast_to(array[..., :1, :], array.shape)


def repeated_matrices(array):
    return np.broadcast_to(array[..., :1, :, :] if array.ndim > 2 else array, array.shape)


def no_unit_stride(array):
    return array.repeat(2, -1)[..., ::2]


IN_PLACE = [transposed, sliced, transposed_slice, reversed_rows, heads, repeated_rows]
LAYOUTS = [np.asarray, *IN_PLACE, repeated_matrices, no_unit_stride]


def by_each_method(op, *args):
    results = {}
    for method in METHODS["product"]:
        with forcing("product", method):
            try:
                results[method] = op(*args)
            except ValueError as error:
                if "cannot compute" not in str(error):
                    raise
    return results | {None: op(*args)}


def assert_product(results, a, b, bias=0.0):
    a, b = a.astype(float), b.astype(float)
    want, size = a @ b + bias, abs(a) @ abs(b) + abs(bias)
    for got in results.values():
        assert_close(got, want, atol=16 * np.finfo(got.dtype).eps * size)


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.__name__)
class TestLayouts:
    def test_dense_layer(self, layout, dtype):
        for rows, depth, columns in SIZES:
            x, weight = (
                normal(rows, depth, dtype=dtype),
                normal(columns, depth, dtype=dtype, seed=1),
            )
            bias = normal(columns, dtype=dtype)
            for a, b in [(layout(x), weight), (x, layout(weight)), (layout(x), layout(weight))]:
                assert_product(by_each_method(npx.fully_connected, a, b, bias), a, b.T, bias)

    def test_batches(self, layout, dtype):
        for batch, rows, depth, columns in [
            ((2, 3), 1, 70, 37),
            ((2, 1, 2), 35, 9, 3),
            ((3, 23), 4, 4, 1),
            ((1100,), 2, 3, 2),
        ]:
            left = normal(*batch, rows, depth, dtype=dtype)
            right = normal(*batch, depth, columns, dtype=dtype, seed=1)
            for a, b in [(layout(left), right), (left, layout(right))]:
                assert_product(by_each_method(npx.batch_dot, a, b), a, b)
                flipped = a.swapaxes(-1, -2), b.swapaxes(-1, -2), True, True
                assert_product(by_each_method(npx.batch_dot, *flipped), a, b)


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize("narrow", NARROW)
@pytest.mark.parametrize("layout", [np.asarray, sliced, transposed_slice])
def test_a_narrow_operand_gives_the_bits_of_its_cast(layout, narrow, dtype):
    shapes = [(npx.fully_connected, (m, k), (n, k)) for m, k, n in SIZES]
    shapes += [(npx.batch_dot, (2, 1, 70), (2, 70, 37)), (npx.batch_dot, (90, 3, 4), (90, 4, 2))]
    for op, *pair in shapes:
        for position in (0, 1):
            given = [normal(*shape, dtype=dtype, seed=seed) for seed, shape in enumerate(pair)]
            cast = given.copy()
            values = stored_as(given[position], narrow)
            given[position], cast[position] = layout(values), layout(values.astype(dtype))
            want = by_each_method(op, *cast)
            for method, got in by_each_method(op, *given).items():
                assert_same(got, want[method])
            assert_product({None: got}, cast[0], cast[1] if op is npx.batch_dot else cast[1].T)


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize("narrow", ["float16", "bfloat16"])
def test_every_16_bit_weight_keeps_its_value(narrow):
    weight = np.arange(2**16, dtype="u2").view(stored_as(np.ones(1), narrow).dtype)[:, None]
    scale = np.float32(1 if narrow == "float16" else 2**30)  # No result is subnormal.
    with np.errstate(all="ignore"):
        want = weight.T.astype("float32") * scale
    for got in by_each_method(npx.fully_connected, np.full((1, 1), scale), weight).values():
        assert_same(got, want)


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("narrow", ["float16", "int16"])
def test_rows_too_long_for_the_scratch(narrow):
    a, b = (stored_as(normal(2, rows, 150_001, seed=rows), narrow) for rows in (2, 5))
    wide = a.astype("float32")
    for left, right in [(wide, b), (transposed(wide), b), (a, b.astype("float32"))]:
        assert_product({None: npx.batch_dot(left, right, False, True)}, a, b.swapaxes(1, 2))


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("stored", ["float32", "float16", "int16"])
def test_heads_that_outgrow_the_cache(stored):
    """They take turns, which must not change a bit."""
    cache = stored_as(normal(2, 11, 2101, 24), stored)
    queries, weights = normal(2, 11, 2, 24), normal(2, 11, 2, 2101)
    for method, left, flip in [("dot_products", queries, True), ("streamed", weights, False)]:
        with forcing("product", method):
            got = npx.batch_dot(left, heads(cache), False, flip)
            assert_same(got, npx.batch_dot(left, cache, False, flip))
        assert_product({method: got}, left, cache.swapaxes(2, 3) if flip else cache)


@pytest.mark.usefixtures("every_target")
def test_a_large_transposed_weight(dtype):
    x, bias = normal(37, 801, dtype=dtype), normal(701, dtype=dtype)
    weight = transposed(normal(701, 801, dtype="float16"))
    got = npx.fully_connected(x, weight, bias)
    assert_product({None: got}, x, weight.T, bias)
    assert_same(npx.fully_connected(x, weight.astype(dtype), bias), got)


@pytest.mark.usefixtures("every_isa")
def test_short_rows_far_apart():
    a, b = normal(2, 101, 200)[..., 3:40], normal(2, 37, 300)
    assert_product({None: npx.batch_dot(a, b)}, a, b)


@pytest.mark.usefixtures("every_isa")
def test_an_odd_value_stays_in_its_own_tiny_product():
    a, b = normal(333, 3, 2), normal(333, 2, 3)
    for position in [(0, 0, 0), (170, 1, 1), (-1, -1, -1)]:
        left, right = planted(a, position, np.inf), planted(b, position, np.nan)
        for got in by_each_method(npx.batch_dot, left, right).values():
            assert_same(np.isfinite(got), np.isfinite((left[..., None] * right[:, None]).sum(2)))


@pytest.mark.parametrize("layout", [np.asarray, *IN_PLACE])
@pytest.mark.parametrize("narrow", ["float32", "float16", "int8"])
def test_the_binding_copies_no_weight(layout, narrow):
    x, weight = normal(1, 500), layout(stored_as(normal(400, 500), narrow))
    tracemalloc.start()
    try:
        npx.fully_connected(x, weight)
        assert tracemalloc.get_traced_memory()[1] < weight.size // 4
    finally:
        tracemalloc.stop()


@linux_only
def test_a_weight_is_never_materialised():
    """Its rows repeat, so it takes no memory unless it is copied."""
    import resource

    weight = np.broadcast_to(np.ones(2**14, "float16"), (2**14, 2**14))
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for each in (weight, weight.T):
        assert (npx.fully_connected(np.ones((1, 2**14), "float32"), each) == 2**14).all()
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 100_000


@pytest.mark.parametrize("flatten", [False, True])
@pytest.mark.parametrize("index", [np.s_[:, :2], np.s_[..., :4], np.s_[::2], np.s_[:, :1, 2:]])
def test_data_of_more_axes(index, flatten):
    x = normal(6, 3, 8)[index]
    rows = x.reshape(len(x), -1) if flatten else x
    weight = normal(5, rows.shape[-1])
    assert_product({None: npx.fully_connected(x, weight, flatten=flatten)}, rows, weight.T)


@pytest.mark.parametrize("view", [np.s_[:, :40], np.s_[::-1, 10:50]])
def test_out_may_overlap_a_view(view):
    memory, x = normal(40, 50), normal(50, 40)
    want = npx.fully_connected(x, memory[view].copy())
    assert_same(npx.fully_connected(x, memory[view], out=memory.reshape(50, 40)), want)


@pytest.mark.parametrize(
    ("x", "weight", "bias", "result"),
    [
        ("float32", "float16", None, "float32"),
        ("float16", "int8", None, "float16"),
        ("int8", "int8", None, "float64"),
        ("int8", "int8", "float32", "float32"),
        ("float16", "float32", "float64", "float64"),
    ],
)
def test_result_dtypes(x, weight, bias, result):
    args = [np.ones((2, 3), x), np.ones((4, 3), weight), *([np.zeros(4, bias)] if bias else [])]
    assert_same(npx.fully_connected(*args), np.full((2, 4), 3, result))
    described = npx.fully_connected(*(Described(arg.shape, arg.dtype) for arg in args))
    assert (described.shape, described.dtype) == ((2, 4), result)


@pytest.mark.parametrize("layout", [transposed, sliced])
def test_gradients(layout):
    x, weight, grad = normal(3, 70), layout(normal(90, 70, dtype="float16")), normal(3, 90)
    of_x, of_weight = opsmith.vjp(npx.fully_connected, layout(x), weight)[1](grad)
    assert_product({None: of_x}, grad, weight)
    assert of_weight.dtype == "float16"
    assert_product({None: of_weight}, grad.T, x)
