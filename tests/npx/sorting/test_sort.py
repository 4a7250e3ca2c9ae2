"""sort, argsort and topk on the CPU, against NumPy's stable order."""

import functools

import numpy as np
import pytest
from helpers import LENGTHS, assert_same, linux_only, normal, refuses, run_python
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp
from layouts import LAYOUTS, WRITABLE_LAYOUTS
from sorting import DTYPES, FAMILIES, any_bits, assert_same_bits, bell, clustered, stable_order

import opsmith
from opsmith import npx

every_dtype = pytest.mark.parametrize("dtype", DTYPES)
every_op = pytest.mark.parametrize("op", [npx.sort, npx.argsort, npx.topk])


def check_all(x, axis=-1, ascending=True, ks=(), order=None):
    """Check all three operators, and that the input stays as it was."""
    before = x.tobytes()
    order = stable_order(x, axis, ascending) if order is None else order
    source, along = (x.ravel(), 0) if axis is None else (x, axis)
    assert_same(npx.argsort(x, axis, ascending), order)
    assert_same_bits(npx.sort(x, axis, ascending), np.take_along_axis(source, order, along))
    for k in ks:
        best = order.take(np.arange(k), along)
        values, indices = npx.topk(x, axis, k, "both", ascending)
        assert_same(indices, best)
        assert_same_bits(values, np.take_along_axis(source, best, along))
        mask = np.zeros(source.shape, values.dtype)
        np.put_along_axis(mask, best, 1, along)
        assert_same(npx.topk(x, axis, k, "mask", ascending), mask.reshape(x.shape))
    assert x.tobytes() == before


def around_each_method(n):
    return sorted({k for k in (1, 2, 4, 8, 16, 17, n // 8, n // 8 + 1, n - 1) if 0 < k <= n})


@functools.lru_cache(len(FAMILIES))
def sample(family, shape, dtype):
    """Shared by the targets, since NumPy's stable sort is most of the time."""
    x = family(np.random.default_rng(shape), shape, dtype)
    return x, {ascending: stable_order(x, -1, ascending) for ascending in (True, False)}


@every_dtype
@pytest.mark.usefixtures("every_isa")
def test_short_and_medium_rows(dtype):
    rng = np.random.default_rng(0)
    for n in [*LENGTHS, 2, 3, 20, 21, 24, 25, 48, 49, 80, 81, 160, 161, 1000, 4507]:
        for number, family in enumerate(FAMILIES):
            rows = (1, 19)[(number + n) % 2] if n < 1000 else 1
            check_all(family(rng, (rows, n), dtype), -1, number % 3 > 0, around_each_method(n)[::2])


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("shape", [(19_999,), (20_000,), (3, 40_001)], ids=str)
@pytest.mark.parametrize("dtype", ["uint8", "float16", "int32", "float32", "uint64", "float64"])
def test_long_rows(shape, dtype):
    for number, family in enumerate(FAMILIES):
        x, orders = sample(family, shape, dtype)
        ascending = (number + shape[-1]) % 2 == 0
        check_all(x, -1, ascending, around_each_method(shape[-1])[1:5], orders[ascending])


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize(
    ("family", "n", "dtype"),
    [(bell, 1_800_000, "float32"), (clustered, 400_000, "int32"), (clustered, 900_000, "int64")],
)
def test_rows_and_buckets_past_the_scratch(family, n, dtype):
    x, orders = sample(family, (n,), dtype)
    assert_same(npx.argsort(x), orders[True])
    for k in (10, n // 8, n // 2):
        assert_same(npx.topk(x, k=k), orders[False][:k])


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("shape", [(5, 37, 21), (130, 3, 200), (2, 21_000, 3), (1, 1, 9)], ids=str)
@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
def test_every_axis(shape, dtype):
    x = any_bits(np.random.default_rng(0), shape, dtype)
    for axis in (0, 1, -1, None):
        n = x.size if axis is None else shape[axis]
        check_all(x, axis, axis != 1, around_each_method(n)[:3])


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("dtype", ["int16", "float32", "uint64"])
@pytest.mark.parametrize("shape", [(1, 700), (1, 65_000), (3000, 5)], ids=str)
def test_topk_of_rows_that_keep_improving(shape, dtype):
    axis, n = int(np.argmax(shape)), max(shape)
    i = np.arange(n) // 2
    for row in (
        i,
        i // 300,
        i % (n // 7),
        i % 100 + i // 10,
        i * (i % 2),
        n // 2 - abs(i - n // 3),
    ):
        x = np.broadcast_to(np.expand_dims(row, 1 - axis), shape).astype(dtype, order="C")
        order = stable_order(x, axis, ascending=False)
        for k in (1, 10, 17, n // 70):
            assert_same(npx.topk(x, axis, k), order.take(np.arange(k), axis))


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize("dtype", ["float32", "int64"])
def test_every_length_around_the_networks(dtype):
    rng = np.random.default_rng(0)
    for n in range(25, 530):
        x = rng.choice(any_bits(rng, n // 2, dtype), n)
        assert_same(npx.argsort(x), stable_order(x))


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize("dtype", ["float32", "uint32", "float64", "int64"])
def test_values_at_every_height_of_the_network(dtype):
    rng = np.random.default_rng(0)
    for number, n in enumerate(n + more for n in range(128, 4097, 128) for more in (-3, 0, 1)):
        for family in (any_bits, FAMILIES[number % len(FAMILIES)]):
            x, ascending = family(rng, (2, n), dtype), number % 4 < 2
            want = np.take_along_axis(x, stable_order(x, -1, ascending), -1)
            assert_same_bits(npx.sort(x, -1, ascending), want)


@pytest.mark.usefixtures("every_isa")
def test_rows_whose_samples_mislead():
    x = np.random.default_rng(0).integers(0, 2**30, 9 * 1000)
    x[500::1000] = -np.arange(9) * 2**50
    check_all(x)
    check_all(x, ascending=False)


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("others", [[], [1], [-1], [-np.inf, -2, 3, np.inf]], ids=str)
@pytest.mark.parametrize("odd", [[0.0, -0.0], [np.nan, -np.nan], [0.0, -0.0, np.nan, -np.nan]])
def test_rows_of_mostly_zeros_and_nan(odd, others, dtype):
    x = np.random.default_rng(0).choice(np.array(odd + others, dtype), (70, 193))
    x.view(f"i{x.itemsize}")[::2] ^= np.isnan(x[::2]) * np.arange(193)  # Payloads.
    for axis in (0, 1):
        check_all(x, axis)
        check_all(x[::-1, ::-1], axis, ascending=False)


@settings(max_examples=300)
@given(st.data(), hnp.arrays(st.sampled_from(DTYPES), hnp.array_shapes(min_side=0, max_side=12)))
def test_anything_small(data, x):
    axis = data.draw(st.none() | st.integers(-x.ndim, x.ndim - 1))
    k = data.draw(st.integers(0, x.size if axis is None else x.shape[axis]))
    check_all(x, axis, data.draw(st.booleans()), [k])


def test_agrees_with_pytorch(torch):
    x = np.random.default_rng(0).integers(0, 50, (40, 700)).astype("float32")
    for descending in (False, True):
        want = torch.sort(torch.from_numpy(x), dim=1, descending=descending, stable=True)
        assert_same(npx.argsort(torch.from_numpy(x), descending=descending), want.indices.numpy())
        assert_same(npx.sort(x, descending=descending), want.values.numpy())


@pytest.mark.parametrize(
    ("values", "dtype", "descending", "want"),
    [
        ([0.0, np.nan, -0.0, np.inf, -1, -np.nan], "float32", False, [4, 0, 2, 3, 1, 5]),
        ([0.0, np.nan, -0.0, np.inf, -1, -np.nan], "float64", True, [3, 0, 2, 4, 1, 5]),
        ([5, 7, 5, 7], "int32", True, [1, 3, 0, 2]),
        ([-128, 0, 5], "int8", True, [2, 1, 0]),
        ([0, 1, 2], "uint8", True, [2, 1, 0]),
        ([2**53 + 1, 2**53], "int64", False, [1, 0]),
        ([np.inf, 1, np.inf], "float16", False, [1, 0, 2]),
    ],
)
@pytest.mark.usefixtures("every_isa")
def test_known_orders(values, dtype, descending, want):
    x = np.array(values, dtype)
    assert npx.argsort(x, descending=descending).tolist() == want
    assert npx.topk(x, k=2, is_ascend=not descending).tolist() == want[:2]


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.__name__)
def test_any_layout(layout):
    for shape in [(1, 3), (4, 5, 6), (3, 150, 110)]:
        for axis in (0, 1, -1, None):
            check_all(layout(normal(*shape)), axis, ks=[1])


@pytest.mark.parametrize("odd", [0.0, -0.0, np.nan, -np.nan, np.inf])
def test_zeros_and_nan_keep_their_bits_among_ordinary_values(odd, dtype):
    opsmith.set_num_threads(1)
    x = normal(50, 300, dtype=dtype)
    x[::3, ::7], x[1::3, 5::7], x[::3, 3::7] = odd, odd, 0.0
    for axis in (0, 1):
        check_all(x, axis)
        check_all(x, axis, ascending=False)


@pytest.mark.parametrize("count", [1000, 5000])
def test_subnormals_keep_their_order_when_the_process_flushes_them(torch, count):
    bits = np.random.default_rng(0).integers(1, 1000, count, np.int32)
    torch.set_flush_denormal(True)
    try:
        result = npx.sort(bits.view("float32"))
    finally:
        torch.set_flush_denormal(False)
    assert_same(result.view("int32"), np.sort(bits))


def test_broadcast_and_lists():
    for axis in (0, 1, None):
        check_all(np.broadcast_to(normal(200), (150, 200)), axis, False, [3])
    assert_same(npx.sort([[3, 1], [2, 4]], None), np.arange(1, 5))


@every_op
@pytest.mark.parametrize("layout", [np.copy, *WRITABLE_LAYOUTS], ids=lambda layout: layout.__name__)
def test_out(op, layout):
    x = normal(5, 300)
    want = op(x)
    out = layout(np.zeros_like(want))
    assert op(x, out=out) is out
    np.testing.assert_array_equal(out, want)


@pytest.mark.parametrize("op", [npx.sort, npx.argsort])
def test_out_may_overlap(op):
    x = np.random.default_rng(0).integers(0, 1000, 30_001)
    want = op(x[:-1])
    assert_same(op(x[:-1], out=x[1:]), want)
    want = op(x)
    assert_same(op(x, out=x), want)


@pytest.mark.parametrize("shape", [(0, 3), (2, 0), (0,)], ids=str)
def test_empty(shape):
    for axis in (0, -1, None):
        check_all(np.zeros(shape, "float32"), axis, ks=[0])


def test_k():
    x = normal(2, 5)
    assert npx.topk(x, k=0).shape == (2, 0)
    assert_same(npx.topk(x, k=-1), stable_order(x, ascending=False))
    assert_same(npx.topk(x, ret_typ="value"), x.max(1, keepdims=True))
    refuses(ValueError, "k", npx.topk, x, k=6)
    refuses(ValueError, "k", npx.topk, np.zeros((2, 0)))
    refuses(TypeError, "k", npx.topk, x, k=1.5)
    refuses(ValueError, "ret_typ", npx.topk, x, ret_typ="values")


@pytest.mark.parametrize(
    ("dtype", "longest"),
    [("int8", 128), ("uint8", 256), ("float16", 2049), ("int16", 2**15), (np.uint16, 2**16)],
)
def test_narrow_indices(dtype, longest):
    x = normal(longest + 1)
    assert_same(npx.argsort(x[1:], dtype=dtype), stable_order(x[1:]).astype(dtype))
    refuses(ValueError, "dtype", npx.argsort, x, dtype=dtype)
    refuses(ValueError, "dtype", npx.topk, x, dtype=dtype)


@pytest.mark.parametrize("dtype", ["int32", "uint32", "uint64", "float32", float, int, None])
def test_wide_indices(dtype):
    x = normal(300, 4)
    for axis in (0, 1):
        assert_same(npx.argsort(x, axis, dtype=dtype), stable_order(x, axis).astype(dtype or int))


def test_float32_indices_end_at_two_to_the_24():
    assert npx.topk(np.broadcast_to(1, 2**24 + 1), dtype="float32") == 0
    refuses(ValueError, "dtype", npx.topk, np.broadcast_to(1, 2**24 + 2), dtype="float32")


@every_op
def test_bad_arguments(op):
    x = normal(2, 3)
    refuses(np.exceptions.AxisError, "axis", op, x, 2)
    refuses(np.exceptions.AxisError, "axis", op, np.float32(1))
    assert op(np.float32(1), None).shape == (1,)
    refuses(TypeError, "axis", op, x, (0, 1))
    refuses(TypeError, "is_ascend", op, x, is_ascend="no")
    refuses(TypeError, "data", op, x.astype(complex))
    refuses(TypeError, "data", op, np.array(["b", "a"]))
    refuses(TypeError, "masked", op, np.ma.masked_less(x, 0))
    refuses(ValueError, "out", op, x, out=np.zeros(7))
    refuses(MemoryError, "memory", op, np.broadcast_to(np.int8(1), 2**59))


@pytest.mark.parametrize("dtype", [bool, complex, "no such", 3, "U3"])
def test_bad_index_dtype(dtype):
    refuses(TypeError, "dtype", npx.argsort, normal(3), dtype=dtype)


@pytest.mark.parametrize("op", [npx.sort, npx.argsort])
def test_descending(op):
    x = normal(9)
    assert_same(op(x, descending=True), op(x, is_ascend=False))
    assert_same(op(x, descending=np.False_, device="cpu"), op(x))
    refuses(ValueError, "descending", op, x, is_ascend=False, descending=False)
    refuses(TypeError, "descending", op, x, descending="yes")


@linux_only
@pytest.mark.parametrize(
    ("call", "dtype", "allowed"),
    [("argsort(x)", "int32", 16), ("sort(x, 0)", "int32", 16), ("sort(x, 0)", "int64", 24)],
)
def test_extra_memory(call, dtype, allowed):
    """One outlier puts the rest in one bucket, which is the worst case."""
    extra = run_python(f"""
        import resource
        from opsmith import np, npx
        peak = lambda: 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        x = np.random.default_rng(0).integers(0, 10_000, 8_000_000, "{dtype}")
        x[0] = np.iinfo(x.dtype).max
        before = peak()
        result = npx.{call}
        print(peak() - before - result.nbytes)
    """)
    assert int(extra) <= allowed * 8_000_000 + 8 * 2**20  # Tables, and the threads' scratch.


@linux_only
@pytest.mark.parametrize("threads", ["1", "2"])
@pytest.mark.parametrize(
    "call", ["topk(np.broadcast_to(x[0], 2**44))", "topk(np.broadcast_to(x, (10**6, x.size)), k=9)"]
)
def test_ctrl_c(call, threads):
    printed = run_python(
        f"""
        import signal
        from opsmith import np, npx
        x = np.arange(10**6, dtype="float32")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            npx.{call}
        except KeyboardInterrupt:
            print(npx.topk(x))
        """,
        OPSMITH_NUM_THREADS=threads,
    )
    assert printed == "[999999]"


@pytest.mark.parametrize("descending", [False, True])
def test_nan_with_every_bit_set_is_last(every_isa, dtype, descending):
    x = np.tile(np.array([-1, 0], f"i{np.dtype(dtype).itemsize}").view(dtype), 20)
    x[2::4] = np.abs(x[0])
    assert_same(npx.argsort(x, descending=descending), np.r_[1:40:2, 0:40:2])
