"""Weights of 8 and 4 bits: their values, and dense layers on them."""

import hashlib
import itertools
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import opsmith
from opsmith import ffi, npx

limit_byte_dot = ffi.get_function("runtime.limit_byte_dot")
pytestmark = pytest.mark.parametrize("kind", ["int8", "int4"])
LEVELS = np.array([-32, -26, -21, -16, -12, -9, -6, -3, 0, 3, 6, 9, 13, 17, 22, 28])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)


def dense(x, weight, *rest, **keywords):
    """Return the layer's result from each way to multiply bytes, along a first axis.

    'plain' is the code of VNNI with that one instruction emulated, and 'quads' is the real one.
    They agree bit for bit. So does 'pairs', except that it rounds the data for 'int8' its own way.
    """
    results = {}
    try:
        for way in ("plain", "pairs", "quads"):
            if (in_use := limit_byte_dot(way)) not in results:
                results[in_use] = npx.fully_connected(x, weight, *rest, **keywords)
    finally:
        limit_byte_dot("quads")
    for way, result in results.items():
        if way != "pairs" or weight.format == "int4":
            assert_array_equal(result, results["plain"], strict=True)
    return np.stack(list(results.values()))


def assert_each_equal(results, want):
    for result in results:
        assert_array_equal(result, want, strict=True)


def by_block(array, size):
    """Return the largest magnitude in each value's block."""
    starts = np.arange(0, array.shape[1], size)
    return np.maximum.reduceat(abs(array), starts, 1).repeat(size, 1)[:, : array.shape[1]]


def check_product(x, weight, kind):
    """No value of the data may be off by more than half of its block's coarsest step."""
    y, x, values = dense(x, weight), x.astype(float), np.asarray(weight, float)
    steps = by_block(x, 64) / 31 if kind == "int8" else by_block(x, 32) / 63
    assert y.dtype == np.float32
    assert np.all(abs(y - x @ values.T) <= 0.501 * steps @ abs(values).T)


def relative_error(results, want):
    worst = max(np.linalg.norm(result.astype(float) - want) for result in results)
    return worst / np.linalg.norm(want.astype(float))


def test_values_are_the_nearest_on_their_grid(kind, rng, every_target):
    weight = normal(rng, 70, 333) * np.exp(8 * normal(rng, 70, 1))
    values = np.asarray(opsmith.prepare(weight, kind))
    assert values.dtype == np.float32
    if kind == "int8":
        step = abs(weight).max(1, keepdims=True) / 127
        assert_allclose(values, np.round(weight / step) * step, rtol=1e-6)
        return
    blocks, rounded = (a[:, :320].reshape(-1, 32).astype(float) for a in (weight, values))

    def nearest(scales):
        return LEVELS[abs((blocks / scales)[..., None] - LEVELS).argmin(-1)] * scales

    def extremes(array):
        return np.take_along_axis(array, abs(array).argmax(1)[:, None], 1)

    def errors(array):
        return ((abs(blocks / extremes(blocks)) + 0.1) * (array - blocks) ** 2).sum(1)

    matches = [
        np.isclose(nearest(extremes(rounded) / end), rounded, 1e-9, 0) for end in LEVELS if end
    ]
    assert np.all(matches, axis=2).any(axis=0).all()
    # The search beats putting the extreme value on the last level, but for rounding the scale.
    ratios = errors(rounded) / errors(nearest(extremes(blocks) / -32))
    assert ratios.max() < 1.03
    assert ratios.mean() < 0.9


def test_signs_and_zeros_keep_their_values(kind, rng):
    weight = rng.integers(-1, 2, (20, 96))
    assert_allclose(opsmith.prepare(weight, kind), weight, rtol=2**-8)


def test_every_cpu_stores_the_same_values(kind, every_target):
    weight = (np.arange(40 * 200) ** 3 % 1009 - 500).reshape(40, 200) / 7
    digest = hashlib.sha256(np.asarray(opsmith.prepare(weight, kind))).hexdigest()
    assert digest[:12] == {"int8": "77a9c096dfb4", "int4": "02838c5d1530"}[kind]


def test_any_dtype_and_layout_is_prepared(kind, rng):
    weight = rng.integers(-100, 100, (300, 700)).astype("float32")  # More than one batch of rows.
    want = np.asarray(opsmith.prepare(weight, kind))
    others = [weight.astype(dtype) for dtype in ("int8", "int64", "float16", "float64", ">f4")]
    others += [np.asfortranarray(weight), weight[::-1].copy()[::-1], weight.repeat(2, 1)[:, ::2]]
    for other in others:
        assert_array_equal(opsmith.prepare(other, kind), want)
    assert_array_equal(opsmith.prepare(weight.reshape(300, 7, 100), kind), want.reshape(300, 7, -1))
    assert_array_equal(opsmith.prepare(weight[0].astype(float), kind), want[0])
    assert_allclose(opsmith.prepare(np.float64(3), kind), 3, rtol=1e-6)


@pytest.mark.parametrize("bad", [np.nan, np.inf, -np.inf, 1e300])
def test_a_weight_that_is_not_finite_is_refused(kind, bad, every_isa):
    for place in [(0, 0), (8, 69), (3, 31)]:
        weight = np.ones((9, 70))
        weight[place] = bad
        with pytest.raises(ValueError, match=f"prepare: weight must be finite .* {kind}"):
            opsmith.prepare(weight, kind)


def test_a_weight_too_large_to_count_is_refused(kind):
    with pytest.raises(MemoryError, match="prepare"):
        opsmith.prepare(np.broadcast_to(np.int8(1), (2**59, 1)), kind)


def test_the_largest_floats_stay_finite(kind, every_isa):
    weight = np.finfo("float32").max * np.array([[1, -1, 0.5], [1, 1, 1]], "float32")
    assert_allclose(opsmith.prepare(weight, kind), weight, rtol=0.13)


def test_subnormal_weights_become_zero(kind, rng):
    assert not np.any(opsmith.prepare(np.ldexp(normal(rng, 3, 70), -130), kind))


def test_shapes(kind, rng, every_target):
    shapes = itertools.product([1, 31, 64, 65, 200], [1, 15, 16, 17, 33, 80])
    for i, (depth, outputs) in enumerate(shapes):
        weight = opsmith.prepare(normal(rng, outputs, depth), kind)
        check_product(normal(rng, i % 14 + 1, depth), weight, kind)


def test_whole_numbers_are_exact(kind, rng, every_target):
    levels = np.arange(-127, 128) if kind == "int8" else LEVELS
    weight = rng.choice(levels, (50, 192)).astype("float32")
    weight[:, ::32] = levels[0]
    x = rng.integers(-15, 16, (800, 192)).astype("float32")  # More than one batch of rows.
    x[:, ::32], x[:, 1::16], x[:, 32::64] = 127, 0, 127 if kind == "int4" else 0
    assert_each_equal(dense(x, opsmith.prepare(weight, kind)), x @ weight.T)


def test_no_sum_saturates_or_wraps(kind, rng, every_isa):
    """Each row of data meets the largest weights, with its own signs and with the opposite ones."""
    x = np.concatenate([rng.random((40, 128)) < share for share in (0.03, 0.1, 0.3, 0.6, 1)])
    x = (x * rng.uniform(rng.choice([0, 0.9, 1], (200, 1)), 1, x.shape)).astype("float32")
    x[::2] *= rng.choice([-1, 1], (100, 128))
    signs = np.where(x < 0, -1.0, 1.0)
    if kind == "int4":
        signs[signs > 0] = 28 / 32  # The two last levels.
    check_product(x, opsmith.prepare(np.concatenate([signs, -signs]), kind), kind)


def test_error_on_noise(kind, rng, every_isa):
    x, weight = normal(rng, 16, 2048), normal(rng, 128, 2048)
    y = dense(x, opsmith.prepare(weight, kind))
    assert relative_error(y, x @ weight.T) < {"int8": 0.014, "int4": 0.08}[kind]


def test_a_huge_channel_coarsens_only_its_block(kind, rng):
    x, weight = normal(rng, 8, 1024), normal(rng, 64, 1024)
    x[:, 100], weight[:, 64:128] = 1e4, 0
    weight = opsmith.prepare(weight, kind)
    assert relative_error(dense(x, weight), x @ np.asarray(weight).T) < 0.012


def test_blocks_share_a_scale_only_if_they_are_alike(kind, rng, every_isa):
    sizes = rng.choice([1, 1, 1.5, 3, 1000], (40, 21))
    x = normal(rng, 40, 21 * 64) * sizes.repeat(64, 1).astype("float32")
    y = dense(x, opsmith.prepare(np.eye(21 * 64)[::7], kind))[0]
    assert np.all(abs(y - x[:, ::7]) <= 0.501 * by_block(x, 64)[:, ::7] / 63)


def test_a_row_depends_on_no_other(kind, rng, every_target):
    x = normal(rng, 29, 300) * np.exp(10 * normal(rng, 29, 1))
    x[10:] *= np.exp(normal(rng, 19, 5) / 2).repeat(64, 1)[
        :, :300
    ]  # Their runs end at other spans.
    x[3, 299], x[7, 0], x[8, 64], x[9] = np.nan, np.inf, -np.inf, 0
    weight = opsmith.prepare(normal(rng, 500, 300), kind)
    y = dense(x, weight)
    assert_each_equal(np.isfinite(y), np.isfinite(x).all(1, keepdims=True).repeat(500, 1))
    assert not y[:, 9].any()
    opsmith.set_num_threads(1)
    assert_array_equal(y, np.concatenate([dense(row[None], weight) for row in x], 1))


@pytest.mark.parametrize(
    ("of_x", "of_weight"), [(-135, 100), (-100, -20), (120, -120), (-120, 120), (60, 60), (0, -118)]
)
def test_tiny_and_huge_scales(kind, of_x, of_weight, rng, every_isa):
    x, weight = np.ldexp(normal(rng, 5, 150), of_x), np.ldexp(normal(rng, 20, 150), of_weight)
    want = x.astype(float) @ weight.astype(float).T
    error = relative_error(dense(x, opsmith.prepare(weight, kind)), want)
    assert error < {"int8": 0.016, "int4": 0.1}[kind]


def test_the_epilogue(kind, rng, every_target):
    x, bias, residual = normal(rng, 13, 90), normal(rng, 53), normal(rng, 13, 53)
    weight = opsmith.prepare(normal(rng, 53, 90), kind)
    sums = dense(x, weight) + bias + residual
    for name in ("relu", "silu"):
        y = dense(x, weight, bias, activation=name, residual=residual)
        assert_allclose(y, npx.activation(sums, act_type=name), rtol=1e-6)
    npx.fully_connected(x, weight, bias, residual=residual, out=residual)
    assert_array_equal(residual, sums[-1])


def test_data_of_any_dtype_and_layout(kind, rng):
    x = rng.integers(-100, 100, (800, 70)).astype("float32")
    weight = opsmith.prepare(normal(rng, 20, 70), kind)
    want = dense(x, weight)
    others = [x.astype("int8"), x.astype("float16"), np.asfortranarray(x), x[::-1].copy()[::-1]]
    for other in [*others, np.hstack([x, x])[:, :70], x.repeat(2, 1)[:, ::2]]:
        assert_array_equal(dense(other, weight), want, strict=True)
    wide = x.astype(float)
    assert_allclose(dense(wide, weight)[0], wide @ np.asarray(weight, float).T, atol=1e-10)


@pytest.mark.parametrize(("rows", "depth", "outputs"), [(0, 5, 3), (2, 0, 3), (2, 5, 0)])
def test_empty(kind, rows, depth, outputs):
    weight = opsmith.prepare(np.ones((outputs, depth)), kind)
    y = dense(np.ones((rows, depth), "float32"), weight, np.ones(outputs, "float32"))
    assert_each_equal(y, np.ones((rows, outputs), "float32"))
    assert np.asarray(weight).shape == (outputs, depth)


def test_packing_replaces_the_stored_values(kind, rng):
    weight = opsmith.prepare(normal(rng, 250, 500), kind)
    values, pickled, ids = np.asarray(weight), pickle.dumps(weight), rng.integers(0, 250, 40)
    assert_array_equal(npx.embedding(ids, weight), values[ids])
    y = dense(values[:3], weight)
    assert_array_equal(npx.embedding(ids, weight), values[ids])
    assert_array_equal(weight, values)
    assert weight.nbytes == 256 * {"int8": 516, "int4": 288}[kind]
    assert pickle.dumps(weight) == pickled
    assert_array_equal(dense(values[:3], pickle.loads(pickled)), y)


def test_convolutions_use_the_values(kind, rng):
    x, weight = normal(rng, 1, 8, 9, 9), opsmith.prepare(normal(rng, 8, 8, 3, 3), kind)
    for layer in (npx.convolution, npx.deconvolution):
        assert_allclose(layer(x, weight), layer(x, np.asarray(weight)), atol=1e-4)
