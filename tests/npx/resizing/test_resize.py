"""`resize` and its gradient, against PyTorch and against a matrix for each axis."""

import numpy as np
import pytest
import reference
from helpers import assert_close, assert_same, channels_last, normal, planted, refuses
from hypothesis import given, settings
from hypothesis import strategies as st

import opsmith
from opsmith import npx, vjp

LAST = {3: "NWC", 4: "NHWC", 5: "NDHWC"}
FILTERS = [
    {"mode": "nearest"},
    {"mode": "linear"},
    {"mode": "cubic"},
    {"mode": "linear", "antialias": True},
    {"mode": "cubic", "antialias": True},
    {"mode": "linear", "align_corners": True},
    {"mode": "cubic", "align_corners": True},
    {"mode": "cubic", "align_corners": True, "antialias": True},
]
# Their steps are exact in float32. Between them they take every order of passes and kind of row.
GEOMETRIES = [
    ((2, 3, 5, 7), 2),
    ((1, 3, 40, 133), (2, 0.8)),
    ((1, 2, 33, 150), (0.125, 0.25)),
    ((2, 1, 20, 37), (0.5, 4)),
    ((1, 70, 17, 16), (0.5, 0.125)),
    ((1, 83, 6, 5), 4),
    ((2, 5, 9, 21), (1, 2)),
    ((2, 5, 9, 21), (2, 1)),
    ((1, 3, 5, 10, 19), (2, 0.8, 2)),
    ((1, 2, 8, 3, 6), (0.5, 1, 8)),
    ((1, 1, 41), 2),
    ((3, 2, 600), 2),
]


def by_pytorch(torch, x, size=None, scale=None, mode="nearest", **flags):
    name = mode if mode == "nearest" else ("", "bi", "tri")[x.ndim - 3] + mode
    return torch.nn.functional.interpolate(x, size, scale, name, **flags)


def assert_near(got, want):
    assert_close(got, want, atol=16 * np.finfo(got.dtype).eps * max(abs(want).max(), 1))


@st.composite
def calls(draw):
    options = dict(draw(st.sampled_from(FILTERS)))
    is_2d_only = options["mode"] == "cubic" or "antialias" in options
    rank = 2 if is_2d_only else draw(st.integers(1, 3))
    sizes = st.tuples(*[st.integers(2, (150, 90, 12)[rank - 1])] * rank)
    scales = st.sampled_from([0.5, 0.7, 1.0, 1.01, 1.19, 1.5, 2.0, 2.03, 3.0, 10 / 3])
    if draw(st.booleans()):
        options["size"] = tuple(size - 1 for size in draw(sizes))
    else:
        options["scale"] = draw(st.tuples(*[scales] * rank))
    dtype = draw(st.sampled_from(["float32", "float64"]))
    return normal(2, 2, *draw(sizes), dtype=dtype), options


def test_pytorchs_results(torch):
    @settings(max_examples=300)
    @given(calls())
    def check(call):
        x, options = call
        got, want = npx.resize(x, **options), by_pytorch(torch, torch.tensor(x), **options).numpy()
        if options["mode"] == "nearest":
            return assert_same(got, want)
        assert got.dtype == want.dtype
        # PyTorch's builds differ in whether a position is rounded once or twice.
        return assert_close(got, want, atol=8 * np.finfo(x.dtype).eps * (4 + max(x.shape)))

    check()


@pytest.mark.parametrize("options", FILTERS, ids=str)
@pytest.mark.parametrize("target", [{"size": (23, 4)}, {"scale": (0.6, 2.5)}], ids=str)
def test_pytorchs_gradient(torch, options, target):
    x = normal(2, 3, 9, 11, dtype="float64")
    y, pullback = vjp(npx.resize, x, **options, **target)
    grad, leaf = normal(*y.shape, dtype="float64"), torch.tensor(x, requires_grad=True)
    by_pytorch(torch, leaf, **options, **target).backward(torch.tensor(grad))
    assert_close(pullback(grad)[0], leaf.grad.numpy(), atol=1e-13)


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("options", FILTERS[:5], ids=str)
def test_every_path_and_its_gradient(options, dtype):
    for shape, scale in GEOMETRIES:
        x = normal(*shape, dtype=dtype)
        want = reference.resize(x, scale=scale, **options)
        grad = normal(*want.shape, dtype=dtype)
        y, pullback = vjp(npx.resize, x, scale=scale, **options)
        assert_near(y, want)
        (dx,) = pullback(grad)
        # The gradient is the transpose: <resize(x), grad> = <x, dx>.
        terms = want * grad
        allowed = 16 * np.finfo(dtype).eps * np.linalg.norm(terms)
        assert_close(np.sum(x * dx.astype("float64")), terms.sum(), atol=allowed)
        y, pullback = vjp(npx.resize, channels_last(x), scale=scale, layout=LAST[x.ndim], **options)
        assert_near(y, channels_last(want))
        assert_near(pullback(channels_last(grad))[0], channels_last(dx))


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize("kind", ["bool", "uint8", "float16", "int32", "int64", "float64"])
def test_nearest_keeps_every_bit(kind):
    for channels in (1, 2, 3, 5, 8, 19, 64, 67):
        noise = np.random.default_rng(0).bytes(2 * 6 * 40 * channels * np.dtype(kind).itemsize)
        x = np.frombuffer(noise, kind).reshape(2, 6, 40, channels)
        for scale, want in [(2, x.repeat(2, 1).repeat(2, 2)), ((0.5, 0.25), x[:, ::2, ::4])]:
            got = npx.resize(x, scale=scale, layout="NHWC")
            assert (got.dtype, got.shape, got.tobytes()) == (x.dtype, want.shape, want.tobytes())


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize("kind", ["uint8", "int16", "float32"])
def test_nearest_doubles_rows_of_any_length(kind):
    for width in (*range(1, 18), 31, 32, 33, 100):
        x = (30 * abs(normal(2, 3, 4, width))).astype(kind)
        for times in (1, 2, 3):
            assert_same(npx.resize(x, scale=(times, 2)), x.repeat(times, 2).repeat(2, 3))
        assert_same(npx.resize(x, scale=(0.5, 2)), x[:, :, ::2].repeat(2, 3))


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize("options", FILTERS[:5], ids=str)
@pytest.mark.parametrize("scale", [0.4, 2.0])
def test_nan_spreads_as_in_pytorch(torch, options, scale):
    x = planted(normal(1, 4, 20, 50), (0, [0, 1, 2], [0, 10, 19], [0, 25, 49]), np.nan)
    want = by_pytorch(torch, torch.tensor(x), scale=scale, **options).numpy()
    assert_close(npx.resize(x, scale=scale, **options), want, atol=1e-4)


@pytest.mark.parametrize("options", FILTERS[:5], ids=str)
def test_threads_change_no_bit(options):
    images = normal(1, 3, 90, 70)
    for x, size, layout in [
        (images, (201, 155), None),
        (images, (270, 140), None),
        (images, (7, 133), "NHWC"),
        (normal(1, 3, 30_000), 41_111, None),
    ]:
        results = []
        for threads in (1, 2):
            opsmith.set_num_threads(threads)
            y, pullback = vjp(npx.resize, x, size, layout=layout, **options)
            results.append(y.tobytes() + pullback(y)[0].tobytes())
        assert results[0] == results[1]


def test_rows_too_long_for_the_scratch_memory():
    x = normal(1, 3, 2, 150_000)
    want = reference.resize(x, scale=2, mode="linear", layout="NHWC")
    assert_near(npx.resize(x, scale=2, mode="linear", layout="NHWC"), want)


@pytest.mark.usefixtures("every_target")
def test_long_rows_are_cut_into_runs():
    x = normal(3, 600, 3)
    want = reference.resize(x, scale=2, mode="cubic", layout="NWC")
    assert_near(npx.resize(x, scale=2, mode="cubic", layout="NWC"), want)
    assert_same(npx.resize(x, scale=4, layout="NWC"), x.repeat(4, 1))


@pytest.mark.parametrize("options", [*FILTERS[:3], *FILTERS[5:7]], ids=str)
@pytest.mark.parametrize("target", [{"scale": 2}, {"scale": 0.83}, {"size": 7001}], ids=str)
def test_a_few_long_signals_equal_the_same_among_many(options, target, dtype):
    many = planted(normal(5, 3, 5000, dtype=dtype), (0, 1, [0, 2500, 4999]), np.nan)
    want, pullback = vjp(npx.resize, many, **options, **target)
    grad = normal(*want.shape, dtype=dtype)
    (want_dx,) = pullback(grad)
    allowed = 64 * np.finfo(dtype).eps
    for layout, arrange in [("NCW", np.asarray), ("NWC", channels_last)]:
        y, pullback = vjp(npx.resize, arrange(many[:2]), layout=layout, **options, **target)
        assert_close(y, arrange(want[:2]), atol=allowed)
        assert_close(pullback(arrange(grad[:2]))[0], arrange(want_dx[:2]), atol=allowed)


def test_nearest_keeps_every_bit_of_a_long_signal():
    x = np.frombuffer(np.random.default_rng(0).bytes(40_000), "float32").reshape(1, 1, -1)
    assert npx.resize(x, scale=4).tobytes() == x.repeat(4, 2).tobytes()


def test_long_sums_do_not_drift():
    x = np.full((1, 1, 1_000_003), 0.1, "float32")
    assert_close(npx.resize(x, 1, mode="linear", antialias=True), [[[0.1]]], rtol=1e-5)


def test_empty_data_and_unchanged_sizes():
    assert npx.resize(np.empty((0, 3, 4, 5)), 2**20).shape == (0, 3, 2**20, 2**20)
    assert npx.resize(np.empty((2, 3, 0, 5)), scale=2, mode="cubic").shape == (2, 3, 0, 10)
    x = planted(normal(2, 3, 4, 5), (0, 0, 1, 1), np.inf)
    for options in FILTERS:
        assert_same(npx.resize(x, (4, 5), **options), x)


def test_spellings_of_scale():
    x = normal(1, 2, 3, 4)
    for scale in (2.0, np.float32(2), np.array(2), [2, 2.0], np.array([2.0, 2.0], "float32")):
        assert_same(npx.resize(x, scale=scale), npx.resize(x, (6, 8)))


@pytest.mark.parametrize(
    ("error", "name", "options"),
    [
        (ValueError, "neither", {}),
        (ValueError, "both", {"size": 2, "scale": (2, 2)}),
        (ValueError, "size", {"size": 0}),
        (ValueError, "size", {"size": (1, 2, 3)}),
        (TypeError, "size", {"size": 2.0}),
        *[(ValueError, "scale", {"scale": s}) for s in (0, -1, np.nan, np.inf, 1e300, 0.1)],
        *[(ValueError, "scale", {"scale": (2.0,) * count}) for count in (0, 1, 3, 4)],
        (TypeError, "scale", {"scale": (2, None)}),
        (ValueError, "mode", {"size": 2, "mode": "bilinear"}),
        (ValueError, "align_corners", {"size": 2, "align_corners": True}),
        (ValueError, "antialias", {"size": 2, "antialias": True}),
        (ValueError, "layout", {"size": 2, "layout": "NWC"}),
    ],
)
def test_bad_arguments(error, name, options):
    refuses(error, name, npx.resize, normal(1, 2, 3, 4), **options)


def test_nothing_to_fill_a_size_with():
    refuses(ValueError, "data", npx.resize, np.empty((1, 2, 0)), 3)
