import numpy as np
import pytest
from helpers import LENGTHS, THREADED_LENGTHS, assert_close, assert_same, normal, refuses
from layouts import LAYOUTS

from opsmith import ffi, npx, vjp


def drop(data, p=0.5, **options):
    return npx.dropout(data, p, **{"rng": 0, "training": True, **options})


def threefry(key, counters):
    """Threefry-2x32-20, of 64-bit counters."""
    keys = [key % 2**32, key >> 32]
    keys.append(keys[0] ^ keys[1] ^ 0x1BD11BDA)
    a, b = counters.astype("uint32") + keys[0], (counters >> 32).astype("uint32") + keys[1]
    for group in range(1, 6):
        for rotation in (13, 15, 26, 6) if group % 2 else (17, 29, 16, 24):
            a += b
            b = (b << rotation | b >> (32 - rotation)) ^ a
        a += keys[group % 3]
        b += (keys[(group + 1) % 3] + group) % 2**32
    return a, b


def test_the_reference_generator_gives_the_published_answer():
    words = threefry(0x03707344_13198A2E, np.uint64([0x85A308D3_243F6A88]))
    assert np.ravel(words).tolist() == [0xC4923A9C, 0x483DF7A0]


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("count", [0, 31, 32, 33, *LENGTHS, *THREADED_LENGTHS])
def test_the_mask_is_the_same_on_every_target_and_in_every_dtype(count, dtype):
    x, key = normal(count, dtype=dtype), 0x12345678_9ABCDEF0
    halves = threefry(key, np.arange(count // 32 * 16 + 16).reshape(-1, 16))
    kept = np.hstack(halves).ravel()[:count] >= 0.75 * 2**32
    assert_same(ffi.get_function("npx.dropout.training")(x, 0.75, key, None), x * kept * 4)


@pytest.mark.parametrize("p", [0.001, 0.1, 0.5, 0.9])
def test_elements_and_calls_are_independent(p):
    rng, count = np.random.default_rng(1), 2**18
    y, z = (drop(np.ones(count), p, rng=rng) for _ in range(2))
    assert set(np.unique(y)) == {0, 1 / (1 - p)}
    assert abs(np.mean(y == 0) - p) < 5 * np.sqrt(p * (1 - p) / count)
    for other in (z, *(np.roll(y, lag) for lag in (1, 16, 32, 1024))):
        assert abs(np.corrcoef(y, other)[0, 1]) < 5 / np.sqrt(count)


def test_a_seed_is_a_fresh_generator():
    x = normal(200)
    assert_same(drop(x, rng=5), drop(x, rng=np.random.default_rng(5)))
    assert not np.array_equal(drop(x, rng=5), drop(x, rng=6))


def test_outside_training_it_copies_and_draws_nothing():
    x, rng = normal(3, 70_001), np.random.default_rng(0)
    for y in (npx.dropout(x), npx.dropout(x, rng=rng), npx.dropout(x, axes=0), drop(x, 0)):
        assert_same(y, x)
        assert not np.shares_memory(y, x)
    assert rng.random() == np.random.default_rng(0).random()
    assert_same(npx.dropout(x, mode="always", rng=0), drop(x))


def test_special_values():
    assert_same(drop([1.0, np.inf, np.nan], 1), np.array([0, np.nan, np.nan]))
    assert drop(3.0).shape == ()


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32"])
@pytest.mark.parametrize(
    ("axes", "shape"), [((1, -1), (40, 1, 1)), (0, (1, 3, 5)), ((), (40, 3, 5))]
)
def test_axes_share_a_mask(dtype, axes, shape):
    x = np.arange(600).reshape(40, 3, 5).astype(dtype)
    want = x * drop(np.ones(shape))
    assert_same(drop(x, axes=axes), want.astype(dtype if x.dtype.kind == "f" else "float64"))


@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.__name__)
def test_any_layout(layout):
    x = normal(7, 9)
    assert_same(drop(layout(x)), drop(x))


@pytest.mark.parametrize("options", [{}, {"axes": 1}, {"training": False}], ids=str)
def test_out_may_overlap(options):
    want = drop(normal(300, 201), **options)
    x = normal(300, 201)
    assert drop(x, **options, out=x) is x
    assert_same(x, want)
    x = normal(300, 201)
    assert_same(drop(x, **options, out=x[::-1]), want)


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("options", [{}, {"axes": 1}, {"training": False}], ids=str)
def test_the_gradient_has_the_mask_of_the_forward_pass(options, dtype):
    x, grad = normal(300, 201, dtype=dtype), normal(300, 201, dtype=dtype, seed=1)
    rng = np.random.default_rng(0)
    y, pullback = vjp(npx.dropout, x, 0.3, **{"rng": rng, "training": True, **options})
    assert_same(y, drop(x, 0.3, **options))
    rng.random()
    for _ in range(2):
        assert_close(pullback(grad)[0], grad * (y / x), rtol=4 * np.finfo(dtype).eps)


@pytest.mark.parametrize(
    ("error", "options"),
    [
        (ValueError, {"p": -0.1}),
        (ValueError, {"p": 1.1}),
        (ValueError, {"p": np.nan}),
        (ValueError, {"p": 2, "training": False}),
        (TypeError, {"p": "half"}),
        (TypeError, {"rng": 0.5}),
        (ValueError, {"rng": -1}),
        (ValueError, {"mode": "test"}),
        (TypeError, {"training": "no"}),
        (TypeError, {"axes": 0.5}),
        (np.exceptions.AxisError, {"axes": (0, 2)}),
    ],
    ids=str,
)
def test_bad_arguments(error, options):
    out, word = np.zeros((2, 3)), next(iter(options))
    refuses(error, word, npx.dropout, out + 1, **{"rng": 0, "training": True, **options}, out=out)
    assert not out.any()
