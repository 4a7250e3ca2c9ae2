"""The gradient of `npx.attention`, against its formula in float64 and against differences."""

import numpy as np
import pytest
import reference
from helpers import assert_close, assert_same, normal, planted
from pullbacks import assert_same_gradients, check_by_differences, pull_back

import opsmith
from opsmith import npx, vjp


def operands(queries, keys, heads=(4, 2), widths=(20, 9), dtype="float32"):
    sizes = [(heads[0], queries, widths[0]), *((heads[1], keys, width) for width in widths)]
    return [normal(2, *size, dtype=dtype, seed=seed) for seed, size in enumerate(sizes)]


def by_formula(grad, query, key, value, mask=None, *, causal=False, scale=None):
    def summed_like(array, terms):
        terms = terms.sum(tuple(range(terms.ndim - array.ndim)))
        return terms.sum(tuple(np.flatnonzero(np.equal(array.shape, 1))), keepdims=True)

    def over_group(terms):
        return terms.reshape(*key.shape[:2], group, *terms.shape[2:]).sum(2)

    group = query.shape[1] // key.shape[1]
    weights, _ = reference.attention_weights(query, key, mask, causal=causal, scale=scale)
    keys, values = (np.repeat(x, group, 1) for x in (key, value))
    dweights = grad.astype("float64") @ values.swapaxes(2, 3)
    dscores = weights * (dweights - (weights * dweights).sum(-1, keepdims=True))
    scale = query.shape[-1] ** -0.5 if scale is None else scale
    return (
        dscores @ keys * scale,
        over_group(dscores.swapaxes(2, 3) @ query * scale),
        over_group(weights.swapaxes(2, 3) @ grad),
        None if mask is None or mask.dtype == bool else summed_like(mask, dscores),
    )


def check_gradients(*arrays, **options):
    grad, gradients = pull_back(npx.attention, arrays, options)
    for got, want in zip(gradients, by_formula(grad, *arrays, **options), strict=False):
        assert (got is None) == (want is None)
        if want is not None:
            assert_close(got, want, atol=64 * np.finfo(got.dtype).eps * abs(want).max(initial=1))


@pytest.mark.usefixtures("every_target")
class TestEveryTarget:
    @pytest.mark.parametrize("dtype", ["float32", "float64"])
    def test_sizes_around_the_blocks(self, dtype):
        for sizes in [
            (1, 1, (1, 1), (1, 1)),
            (1, 300, (3, 1), (32, 17)),
            (50, 7, (3, 1), (16, 5)),
            (129, 129, (1, 1), (7, 70)),
            (45, 140, (4, 2), (33, 16)),
        ]:
            check_gradients(*operands(*sizes, dtype))
            check_gradients(*operands(*sizes, dtype), causal=True, scale=-0.2)

    @pytest.mark.parametrize("shape", [(), (70,), (37, 1), (37, 70), (2, 1, 1, 70), (4, 37, 70)])
    def test_masks(self, shape):
        numbers = normal(*shape)
        check_gradients(*operands(37, 70), numbers > -0.5)
        check_gradients(*operands(37, 70), np.where(numbers > 1, -np.inf, numbers), causal=True)

    def test_what_is_hidden_takes_no_part(self):
        query, key, value = operands(37, 70)
        mask = np.where((np.arange(37)[:, None] != 5) & (np.arange(70) % 9 > 0), 0, -np.inf)
        grad, want = pull_back(npx.attention, [query, key, value, mask.astype("float32")], {})
        row, keys = np.s_[:, :, 5], np.s_[:, :, ::9]
        spoilt = [planted(query, row, np.nan), planted(key, keys, np.inf)]
        spoilt += [planted(value, keys, np.nan), mask.astype("float32")]
        _, got = pull_back(npx.attention, spoilt, {}, planted(grad, row, np.inf))
        assert_same_gradients(got, want)
        assert not any(part.any() for part in (got[0][row], got[1][keys], got[2][keys]))


def test_by_differences():
    arrays = [*operands(5, 7, dtype="float64"), normal(4, 1, 7, dtype="float64")]
    check_by_differences(npx.attention, arrays, {"causal": True})
    check_by_differences(npx.attention, [x[0, 0] for x in arrays[:3]], {"scale": 0.7})


@pytest.mark.parametrize("queries", [1, 20])
def test_huge_scores_still_choose_one_key(queries):
    query, key, value = operands(queries, 100, (1, 1), (40, 30))
    result, pullback = vjp(npx.attention, query * 1e6, key * 1e6, value)
    assert_same(result, npx.attention(query * 1e6, key * 1e6, value))
    assert_same(pullback(np.ones_like(result))[2].sum(2), np.full((2, 1, 30), queries, "float32"))
    assert not np.any(pullback(normal(*result.shape))[0])


def test_cutting_a_head_among_threads_keeps_its_bits():
    arrays = [*(x[:1] for x in operands(150, 400, (2, 1), (32, 32))), normal(400)]
    before, found = opsmith.get_num_threads(), []
    try:
        for threads in (1, 2, 5):
            opsmith.set_num_threads(threads)
            found.append(pull_back(npx.attention, arrays, {"causal": True})[1])
            assert_same_gradients(found[-1], found[0])
    finally:
        opsmith.set_num_threads(before)


def test_a_mask_by_keyword_is_a_constant():
    arrays, mask = operands(5, 7), normal(5, 7)
    _, by_position = pull_back(npx.attention, [*arrays, mask], {})
    assert_same_gradients(pull_back(npx.attention, arrays, {"mask": mask})[1], by_position[:3])


def test_empty_axes():
    for sizes in [(0, 3), (3, 0), (3, 3, (2, 1), (4, 0))]:
        arrays = operands(*sizes)
        assert_same_gradients(pull_back(npx.attention, arrays, {})[1], map(np.zeros_like, arrays))
    check_gradients(*operands(3, 4, widths=(0, 3)), scale=1)


def test_heads_too_wide_for_the_scratch_memory():
    check_gradients(*operands(2, 3, (1, 1), (9000, 40)))
