"""`npx.attention`: blocks and their edges, masks, numbers that are not finite, and layouts."""

import numpy as np
import pytest
import reference
from helpers import (
    assert_close,
    assert_same,
    check,
    linux_only,
    normal,
    planted,
    refuses,
    run_python,
)
from methods import last_method

import opsmith
from opsmith import ffi, npx

DTYPES = ["float32", "float64"]
# Few rows, and panels. Both have several blocks of keys, of which the last is partial.
QUERIES = [2, 70]


def operands(queries, keys=150, heads=(4, 2), widths=(20, 9), batch=(1,), dtype="float32"):
    return (
        normal(*batch, heads[0], queries, widths[0], dtype=dtype),
        normal(*batch, heads[1], keys, widths[0], dtype=dtype, seed=1),
        normal(*batch, heads[1], keys, widths[1], dtype=dtype, seed=2),
    )


@pytest.mark.usefixtures("every_target")
class TestEveryTarget:
    @pytest.mark.parametrize("dtype", DTYPES)
    def test_sizes_around_the_blocks(self, dtype):
        for queries, keys, heads, widths in [
            (1, 1, (1, 1), (1, 1)),
            (1, 67, (9, 3), (64, 64)),
            (3, 2, (2, 1), (17, 80)),
            (7, 130, (1, 1), (8, 7)),
            (13, 65, (1, 1), (3, 2)),
            (33, 64, (2, 2), (32, 32)),
            (50, 7, (3, 1), (16, 5)),
            (129, 129, (1, 1), (33, 14)),
            (110, 171, (3, 1), (5, 3)),
        ]:
            arrays = operands(queries, keys, heads, widths, dtype=dtype)
            check(npx.attention, *arrays)
            check(npx.attention, *arrays, causal=True)

    @pytest.mark.parametrize("causal", [False, True])
    def test_padding_at_either_end(self, causal):
        starts, ends = np.array([[0, 0, 5, 70, 63, 9], [150, 65, 100, 150, 65, 9]])[..., None]
        is_seen = ((starts <= np.arange(150)) & (np.arange(150) < ends))[:, None, None]
        arrays = operands(140, heads=(1, 1), batch=(6,))
        check(npx.attention, *arrays, is_seen, causal=causal)
        for_each_query = np.repeat(is_seen, 140, axis=2)
        shared, own = (npx.attention(*arrays, m, causal=causal) for m in (is_seen, for_each_query))
        assert_same(shared, own)
        bias = np.where(is_seen, normal(150, dtype="float32"), np.float32(-np.inf))
        check(npx.attention, *arrays, bias, causal=causal)

    def test_views_of_one_projection_give_the_bits_of_contiguous_heads(self):
        views = normal(2, 200, 3, 2, 20, dtype="float32").transpose(2, 0, 3, 1, 4)
        assert_same(npx.attention(*views), npx.attention(*views.copy()))

    @pytest.mark.parametrize("queries", QUERIES)
    @pytest.mark.parametrize("dtype", DTYPES)
    def test_masks_broadcast(self, queries, dtype):
        arrays = operands(queries, heads=(2, 1), batch=(2,), dtype=dtype)
        shapes = [(), (150,), (queries, 1), (2, 1, 1, 150), (2, 1, 150), (2, 2, queries, 150)]
        for number, shape in enumerate(shapes):
            numbers, causal = normal(*shape, dtype=dtype, seed=3), number % 2 == 1
            check(npx.attention, *arrays, numbers > -0.5, causal=causal)
            check(npx.attention, *arrays, np.where(numbers > 1, -np.inf, numbers), causal=causal)

    @pytest.mark.parametrize("queries", QUERIES)
    def test_a_hidden_key_takes_no_part(self, queries):
        query, key, value = operands(queries)
        seen = planted(np.arange(150) % 3 != 0, slice(64, 128), False)
        spoilt = [np.where(seen[:, None], x, y) for x, y in [(key, np.nan), (value, np.inf)]]
        for mask in (seen, np.tile(np.where(seen, 0, -np.inf).astype("float32"), (queries, 1))):
            want = check(npx.attention, query, key, value, mask)
            assert_same(npx.attention(query, *spoilt, mask), want)
        last = (..., -1, slice(None))
        spoilt = planted(key, last, np.inf), planted(value, last, np.nan)
        got = npx.attention(query, *spoilt, causal=True)
        assert_same(got[..., :-1, :], npx.attention(query, key, value, causal=True)[..., :-1, :])
        assert np.isnan(got[last]).all()

    @pytest.mark.parametrize("queries", QUERIES)
    def test_numbers_that_are_not_finite_stay_where_they_are_seen(self, queries):
        for position in range(3):
            for number in (np.nan, np.inf, -np.inf):
                arrays = list(operands(queries, 70, widths=(4, 3)))
                arrays[position] = planted(arrays[position], (0, 1, 1, 2), number)
                want = reference.attention(*arrays, causal=True)
                assert_close(npx.attention(*arrays, causal=True), want, atol=1e-5)

    @pytest.mark.parametrize(("queries", "keys"), [(1, 700), (3, 300), (20, 2100)])
    def test_long_keys_are_cut_into_pieces(self, queries, keys):
        arrays = operands(queries, keys, (2, 1), (8, 19), batch=(2,))
        check(npx.attention, *arrays, causal=True)
        # All but one piece is hidden in the first entry, and every piece in the second.
        check(npx.attention, *arrays, np.arange(keys) < np.reshape([5, 0], (2, 1, 1, 1)))

    @pytest.mark.parametrize("queries", QUERIES)
    def test_huge_scores_and_masks(self, queries):
        query, key, value = operands(queries, 300, heads=(1, 1))
        best = (query.astype("float64") @ key.swapaxes(2, 3)).argmax(-1)
        assert_same(npx.attention(query * 1e18, key * 1e18, value), value[0, 0][best])
        # The lowest number swallows a score, so a row that has only that gives the mean.
        lowest = np.full((queries, 300), np.finfo("float32").min)
        got = npx.attention(query, key, value, planted(lowest, (0, 200), 0))[0, 0]
        assert_same(got[0], value[0, 0, 200])
        assert_close(got[1], value[0, 0].mean(0, "float64"), atol=1e-6)


@pytest.mark.parametrize("queries", QUERIES)
class TestBothMethods:
    @pytest.mark.parametrize("scale", [2, 0, -0.3, 1e-30])
    def test_scale(self, queries, scale):
        check(npx.attention, *operands(queries), causal=True, scale=scale)

    def test_a_query_that_sees_nothing_gives_zeros(self, queries):
        query, key, value = operands(queries)
        assert not npx.attention(query * np.nan, key, value, False).any()
        assert not npx.attention(query, key, value, np.float32(-np.inf)).any()
        got = check(npx.attention, query, key[:, :, :1], value[:, :, :1], causal=True)
        assert not got[:, :, :-1].any()

    def test_peaked_rows_give_no_subnormals(self, queries):
        key, value = np.float32([[0], [-95]]), np.float32([[0], [1]])
        key, value = np.tile(key, (2000, 1)), np.tile(value, (2000, 1))
        assert (npx.attention(np.ones((queries, 1), "float32"), key, value) < 1e-40).all()

    def test_views_give_the_bits_of_their_copies(self, queries):
        joint = normal(2, 200, 8, 24).swapaxes(1, 2)
        query, key, value = joint[:, :4, :queries], joint[:, 4:6, :150], joint[:, 6:, :150]
        mask = normal(150, queries)
        for arrays in [
            (query, key, value),
            (query[::-1], key[:, :, ::-1], value[:, ::-1, :, 1:], mask.T),
            (query[..., ::2], np.asfortranarray(key[..., :12]), value[..., ::-1], mask.T[:, ::-1]),
            (query, np.broadcast_to(key[:1, :1, :1], key.shape), value, (mask > 0).T),
            (query, key, value, np.broadcast_to(mask[:, 0] > 0, (2, 4, queries, 150))),
        ]:
            assert_same(npx.attention(*arrays), npx.attention(*(x.copy() for x in arrays)))

    @pytest.mark.parametrize("dtype", ["float16", "int8", "float64"])
    def test_each_operand_may_have_its_own_dtype(self, queries, dtype):
        for position in range(3 if dtype == "int8" else 4):
            arrays = [*operands(queries), normal(queries, 150)]
            arrays[position] = arrays[position].astype(dtype)
            check(npx.attention, *arrays)

    @pytest.mark.parametrize("keys", [150, 2100])
    def test_the_result_may_be_laid_out_by_token(self, queries, keys):
        arrays = operands(queries, keys, batch=(2,))
        got = ffi.get_function("npx.attention.by_token")(*arrays, None, True, None, None)
        assert got.flags.c_contiguous
        assert_same(got.swapaxes(1, 2), npx.attention(*arrays, causal=True))


@pytest.mark.parametrize("batch", [(), (2, 1, 3)])
def test_any_number_of_leading_axes(batch):
    arrays = operands(5, 6, batch=batch)
    check(npx.attention, *arrays, normal(*batch[-1:], 1, 5, 6))
    check(npx.attention, *(x[(0,) * (x.ndim - 2)] for x in arrays), causal=True)


def test_empty_axes():
    for sizes in [{"batch": (0,)}, {"heads": (0, 0)}, {"widths": (0, 3)}, {"widths": (3, 0)}]:
        check(npx.attention, *operands(20, 4, **sizes))
    check(npx.attention, *operands(0))
    assert not check(npx.attention, *operands(3, 0)).any()


def test_heads_too_wide_for_the_scratch_memory():
    check(npx.attention, *operands(13, 3, (2, 2), (9000, 8000)))


@pytest.mark.parametrize(("queries", "keys"), [(1, 3000), (300, 300), (30, 3000)])
def test_the_bits_do_not_depend_on_the_threads(queries, keys):
    arrays, before = operands(queries, keys, (9, 3), (64, 64)), opsmith.get_num_threads()
    try:
        results = [
            opsmith.set_num_threads(n) or npx.attention(*arrays, causal=True) for n in (1, 2, 5)
        ]
    finally:
        opsmith.set_num_threads(before)
    assert last_method("attention") == ("few_rows" if queries == 1 else "panels")
    assert_same(results[1], results[0])
    assert_same(results[2], results[0])


@linux_only
def test_memory_does_not_grow_with_the_square_of_the_tokens():
    code = """
        import re, numpy as np
        from opsmith import npx
        def peak():
            return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
        x = np.ones((1, 16384, 2, 8), "float32").swapaxes(1, 2)
        mask = np.broadcast_to(np.arange(16384) % 4096 < 100, (1, 2, 16384, 16384))
        before = peak()
        y = npx.attention(x, x, x, mask, causal=True)
        print(peak() - before - y.nbytes, abs(y - 1).max())
    """
    extra, error = map(float, run_python(code, OPSMITH_NUM_THREADS="2").split())
    assert extra < 50e6
    assert error < 1e-5


def test_bad_operands_are_refused():
    query, key, value = operands(5, 6)
    refuses(ValueError, "query", npx.attention, query[0, 0, 0], key, value)
    refuses(ValueError, "key", npx.attention, query, key[0], value)
    refuses(ValueError, "key", npx.attention, query, key[..., 1:], value)
    refuses(ValueError, "must divide", npx.attention, query[:, :3], key, value)
    refuses(ValueError, "value", npx.attention, query, key, value[:, :, 1:])
    refuses(ValueError, "mask", npx.attention, query, key, value, np.ones((6, 5), bool))
    refuses(ValueError, "mask", npx.attention, query, key, value, np.ones((1,) * 5, bool))
    for dtype in ("int64", "uint8"):
        refuses(TypeError, "mask == 1", npx.attention, query, key, value, np.ones(6, dtype))
