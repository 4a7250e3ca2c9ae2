"""batch_dot, and the gradients of the dense, convolution and pooling layers."""

import itertools

import numpy as np
import pytest
from helpers import assert_close, assert_same, channels_last, normal, planted, refuses
from hypothesis import given, settings
from hypothesis import strategies as st
from layouts import LAYOUTS

import opsmith
from opsmith import npx

LAST = {3: "NWC", 4: "NHWC", 5: "NDHWC"}


def gradients(op, *arrays, **options):
    result, pullback = opsmith.vjp(op, *arrays, **options)
    grad = normal(*result.shape, dtype=result.dtype, seed=9)
    return grad, pullback(grad)


def assert_near(got, want):
    epsilon = np.finfo(got.dtype).eps
    assert_close(got, want, atol=64 * epsilon * np.abs(want).max(initial=0))


def check_with_torch(torch, function, op, *arrays, **options):
    grad, found = gradients(op, *arrays, **options)
    leaves = [torch.from_numpy(array).double().requires_grad_() for array in arrays]
    wanted = torch.autograd.grad(function(*leaves), leaves, torch.from_numpy(grad).double())
    for got, want, array in zip(found, wanted, arrays, strict=True):
        assert got.dtype == array.dtype
        assert_near(got, want.numpy())
    if op not in (npx.convolution, npx.deconvolution, npx.pooling):
        return
    moved = [channels_last(array) if array.ndim > 1 else array for array in arrays]
    _, pullback = opsmith.vjp(op, *moved, layout=LAST[grad.ndim], **options)
    for got, want in zip(pullback(channels_last(grad)), wanted, strict=True):
        assert_near(got, channels_last(want.numpy()) if want.ndim > 1 else want.numpy())


def check_with_differences(op, *arrays, **options):
    """Compare the slope in one random direction for each argument."""
    grad, found = gradients(op, *arrays, **options)
    for position, got in enumerate(found):
        step = 1e-6 * normal(*got.shape, dtype="float64", seed=5)

        def loss(sign, position=position, step=step):
            moved = [a + sign * step if i == position else a for i, a in enumerate(arrays)]
            return np.vdot(op(*moved, **options), grad)

        scale = np.abs(got * step).sum()
        assert (loss(1) - loss(-1)) / 2 == pytest.approx(
            np.vdot(got, step), abs=1e-6 * scale + 1e-13
        )


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize(
    ("batch", "m", "k", "n"),
    [
        ((), 1, 1, 1),
        ((2, 3), 7, 9, 17),
        ((), 2, 70, 2100),
        ((3,), 101, 300, 263),
        ((1,), 50, 600, 1),
        ((), 2100, 2, 70),
        ((2,), 1, 40, 33),
        ((5,), 7, 67, 45),
        ((3,), 9, 300, 32),
    ],
    ids=str,
)
def test_batch_dot(torch, dtype, batch, m, k, n):
    for flip_a, flip_b in itertools.product([False, True], repeat=2):
        a = normal(*batch, *((k, m) if flip_a else (m, k)), dtype=dtype)
        b = normal(*batch, *((n, k) if flip_b else (k, n)), dtype=dtype, seed=1)

        def product(a, b, flip_a=flip_a, flip_b=flip_b):
            return (a.mT if flip_a else a) @ (b.mT if flip_b else b)

        assert_near(npx.batch_dot(a, b, flip_a, flip_b), product(a.astype(float), b))
        check_with_torch(
            torch, product, npx.batch_dot, a, b, transpose_a=flip_a, transpose_b=flip_b
        )


@pytest.mark.parametrize(
    ("batch", "m", "k", "n"), [(0, 2, 3, 4), (2, 0, 3, 4), (2, 3, 0, 4), (2, 3, 4, 0)]
)
def test_empty_products(batch, m, k, n):
    a, b = np.ones((batch, m, k)), np.ones((batch, k, n))
    assert_same(npx.batch_dot(a, b), a @ b)
    assert not any(found.any() for found in gradients(npx.batch_dot, a, b)[1])


def test_bad_products():
    refuses(ValueError, "a", npx.batch_dot, normal(3), normal(3))
    refuses(ValueError, "leading", npx.batch_dot, normal(2, 3, 4), normal(3, 4, 3))
    refuses(ValueError, "b must have at least", npx.batch_dot, normal(2, 3, 4), normal(4))
    refuses(ValueError, "rows", npx.batch_dot, normal(2, 3, 4), normal(2, 4, 3), transpose_b=True)


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize(
    ("x", "outputs"), [((1, 300), 200), ((70, 65), 300), ((2, 3, 9), 5), ((0, 3), 2)]
)
def test_fully_connected(torch, dtype, x, outputs):
    arrays = (
        normal(*x, dtype=dtype),
        normal(outputs, x[-1], dtype=dtype),
        normal(outputs, dtype=dtype),
    )
    check_with_torch(torch, torch.nn.functional.linear, npx.fully_connected, *arrays, flatten=False)


CONVOLUTIONS = [  # data, weight, stride, pad, dilate, groups
    ((2, 20, 13, 17), (70, 20, 3, 3), 1, 1, 1, 1),
    ((3, 3, 40, 41), (17, 3, 7, 7), 2, 3, 1, 1),
    ((1, 300, 9, 9), (270, 300, 1, 1), 1, 0, 1, 1),
    ((40, 6, 4, 4), (8, 6, 3, 3), 1, 1, 1, 1),
    ((2, 10, 30, 50), (10, 1, 3, 3), 1, 1, 1, 10),
    ((2, 5, 31, 20), (10, 1, 5, 3), 2, 1, 1, 5),
    ((2, 140, 900), (4, 70, 5), 3, 7, 2, 2),
    ((1, 4, 6, 7, 8), (12, 2, 2, 3, 2), (1, 2, 1), (2, 0, 1), (2, 1, 3), 2),
    ((3, 5, 4, 4), (7, 5, 4, 4), 1, 0, 1, 1),
    ((2, 3, 9), (2, 3, 2), 1, 4, 1, 1),
]


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize(
    ("x", "weight", "stride", "pad", "dilate", "groups"), CONVOLUTIONS, ids=str
)
def test_convolution_and_its_transpose(torch, dtype, x, weight, stride, pad, dilate, groups):
    options = {"stride": stride, "pad": pad, "dilate": dilate, "num_group": groups}
    data, filters, rank = normal(*x, dtype=dtype), normal(*weight, dtype=dtype), len(x) - 2
    forward, transposed = (getattr(torch, f"conv{kind}{rank}d") for kind in ("", "_transpose"))
    check_with_torch(
        torch,
        lambda *leaves: forward(*leaves, stride, pad, dilate, groups),
        npx.convolution,
        *(data, filters, normal(weight[0], dtype=dtype)),
        **options,
    )
    check_with_torch(
        torch,
        lambda *leaves: transposed(*leaves, stride, pad, 0, groups, dilate),
        npx.deconvolution,
        *(npx.convolution(data, filters, **options), filters, normal(x[1], dtype=dtype)),
        **options,
    )


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize(
    ("shape", "kernel", "stride", "pad"),
    [
        ((3, 13, 11, 12), 3, 2, 1),
        ((1, 9, 90, 101), 2, 2, 0),
        ((2, 3, 9001), 5, 1, 2),
        ((1, 2, 9, 30, 31), 3, 2, 1),
        ((1, 5, 9, 30, 31), 3, 2, 1),
        ((1, 3, 31, 30), 3, 3, 1),
        ((1, 2, 300, 301), 290, 5, 0),
        ((2, 83, 8, 6), 2, 2, 0),
        ((2, 83, 7, 9), 2, 3, 1),
        ((1, 70, 6, 7), 3, 1, 1),
        ((3, 7, 7, 7), 7, 1, 0),
        ((1, 3, 34, 51), 17, 17, 0),
        ((2, 3, 1000), 19, 23, 4),
    ],
    ids=str,
)
@pytest.mark.parametrize("kind", ["max", "avg"])
def test_pooling(torch, dtype, shape, kernel, stride, pad, kind):
    pool = getattr(torch.nn.functional, f"{kind}_pool{len(shape) - 2}d")
    tied = normal(*shape, dtype=dtype).round()
    options = {"kernel": kernel, "stride": stride, "pad": pad, "pool_type": kind}
    check_with_torch(torch, lambda x: pool(x, kernel, stride, pad), npx.pooling, tied, **options)


def per_axis(data, rank, low, high):
    return tuple(data.draw(st.integers(low, high)) for _ in range(rank))


@settings(max_examples=100)
@given(st.data(), st.integers(1, 3), st.integers(1, 3), st.integers(1, 4), st.integers(1, 9))
def test_any_convolution(data, rank, groups, channels, filters):
    kernel, dilate, stride = (per_axis(data, rank, 1, 3) for _ in range(3))
    options = {"stride": stride, "dilate": dilate, "num_group": groups}
    sizes = np.multiply(kernel, dilate) + per_axis(data, rank, 0, 4)
    x = normal(2, groups * channels, *sizes, dtype="float64")
    weight = normal(groups * filters, channels, *kernel, dtype="float64")
    check_with_differences(npx.convolution, x, weight, pad=per_axis(data, rank, 0, 3), **options)

    y = npx.convolution(x, weight, **options)
    adj = tuple(data.draw(st.integers(0, limit - 1)) for limit in map(max, stride, dilate))
    check_with_differences(npx.deconvolution, y, weight, adj=adj, **options)
    full = npx.deconvolution(y, weight, **options).shape[2:]
    target = [
        n - (max(steps) > 1 and n > 1) for n, *steps in zip(full, stride, dilate, strict=True)
    ]
    check_with_differences(npx.deconvolution, y, weight, target_shape=target, **options)


@settings(max_examples=150)
@given(st.data(), st.integers(1, 3), st.sampled_from(["max", "avg", "sum", "lp"]), st.booleans())
def test_any_pooling(data, rank, kind, is_last):
    kernel = per_axis(data, rank, 1, 4)
    x = np.abs(normal(2, 3, *np.add(kernel, per_axis(data, rank, 0, 4)), dtype="float64")) + 0.1
    pad = per_axis(data, rank, 0, 2)
    convention = data.draw(st.sampled_from(["valid", "full"]))
    if kind == "max":  # A window that misses the data is the lowest float, which swamps the loss.
        pad, convention = tuple(np.minimum(pad, np.subtract(kernel, 1))), "valid"
    check_with_differences(
        npx.pooling,
        channels_last(x) if is_last else x,
        kernel=kernel,
        stride=per_axis(data, rank, 1, 3),
        pad=pad,
        pool_type=kind,
        pooling_convention=convention,
        global_pool=data.draw(st.integers(0, 5)) == 5,
        p_value=data.draw(st.integers(1, 3)),
        count_include_pad=data.draw(st.booleans()),
        layout=LAST[x.ndim] if is_last else None,
    )


@pytest.mark.parametrize(
    ("values", "options", "want"),
    [
        ([1, np.nan, 5, np.nan], {}, [0, 1, 0, 0]),
        ([-np.inf] * 4, {}, [1, 0, 0, 0]),
        ([0, 0, 0, 0], {"pool_type": "lp", "p_value": 2}, [0, 0, 0, 0]),
    ],
)
@pytest.mark.parametrize(("planes", "repeats"), [(1, 1), (9, 1), (9, 9)])
@pytest.mark.usefixtures("every_isa")
def test_special_windows(values, options, want, planes, repeats):
    x = np.float32([[values * repeats] * planes])
    _, pullback = opsmith.vjp(npx.pooling, x, kernel=4 * repeats, **options)
    assert pullback([[[1]] * planes])[0].tolist() == [[want + [0] * 4 * (repeats - 1)] * planes]


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize(("channels", "filters", "groups"), [(9, 7, 1), (2, 3, 1), (5, 5, 5)])
@pytest.mark.parametrize("pad", [0, 2])
def test_deconvolution_with_adj_past_the_stride(torch, channels, filters, groups, pad):
    options = {"stride": (1, 2), "pad": pad, "adj": (2, 3), "num_group": groups, "dilate": (3, 4)}
    check_with_torch(
        torch,
        lambda *leaves: torch.conv_transpose2d(*leaves, None, *options.values()),
        npx.deconvolution,
        *(normal(2, channels, 5, 19), normal(channels, filters // groups, 2, 3)),
        **options,
    )


def test_an_infinite_weight_reaches_only_the_pixels_that_it_saw():
    _, pullback = opsmith.vjp(npx.convolution, np.ones((1, 1, 3)), np.array([[[np.inf, 1]]]))
    assert pullback(np.ones((1, 1, 2)))[0].tolist() == [[[np.inf, np.inf, 1]]]


def test_a_nan_reaches_only_its_own_filter():
    _, pullback = opsmith.vjp(npx.convolution, normal(2, 9, 8, 8), normal(20, 9, 3, 3))
    found = pullback(planted(normal(2, 20, 6, 6), (1, 19, 5, 5), np.nan))[1]
    assert np.isnan(found[19]).all()
    assert np.isfinite(found[:19]).all()


@pytest.mark.parametrize("width", [1, 7])
def test_long_sums_do_not_stall(width):
    count = 2**25 // width
    x, weight = np.ones((count, 1), "float32"), np.ones((width, 1), "float32")
    grad = np.broadcast_to(np.float32(1), (count, width))
    for found in opsmith.vjp(npx.fully_connected, x, weight, weight[:, 0], argnums=(1, 2))[1](grad)[
        1:
    ]:
        assert (found == count).all()
    _, pullback = opsmith.vjp(npx.convolution, x.T[None], weight[..., None], argnums=1)
    assert (pullback(grad.T[None])[1] == count).all()


LAYERS = [
    (npx.fully_connected, [(300, 270), (200, 270), (200,)], {}),
    (npx.fully_connected, [(2, 600), (700, 600)], {}),
    (npx.batch_dot, [(3, 100, 300), (3, 300, 90)], {}),
    (npx.convolution, [(3, 20, 30, 30), (24, 20, 3, 3), (24,)], {"pad": 1}),
    (npx.convolution, [(1, 30, 20, 20), (24, 30, 3, 3)], {"stride": 2}),
    (npx.convolution, [(3, 2, 70, 70), (2, 1, 3, 3)], {"num_group": 2}),
    (npx.deconvolution, [(2, 20, 15, 15), (20, 9, 4, 4), (9,)], {"stride": 2}),
    (npx.pooling, [(3, 20, 30, 30)], {"kernel": 3, "pool_type": "avg"}),
]
every_layer = pytest.mark.parametrize(("op", "shapes", "options"), LAYERS)


@every_layer
@pytest.mark.usefixtures("every_isa")
def test_the_thread_count_changes_no_bit(op, shapes, options):
    found = []
    for threads in (1, 2, 5):
        opsmith.set_num_threads(threads)
        found.append(gradients(op, *(normal(*shape) for shape in shapes), **options)[1])
    for one, *others in zip(*found, strict=True):
        assert all(other.tobytes() == one.tobytes() for other in others)


@every_layer
def test_any_layout_and_an_empty_batch(op, shapes, options):
    arrays = [normal(*shape) for shape in shapes]
    grad, wanted = gradients(op, *arrays, **options)
    for layout in LAYOUTS:
        found = opsmith.vjp(op, *map(layout, arrays), **options)[1](layout(grad))
        for got, want in zip(found, wanted, strict=True):
            assert_near(got, want)
    if op is not npx.batch_dot:
        arrays[0] = arrays[0][:0]
        for got, array in zip(gradients(op, *arrays, **options)[1], arrays, strict=True):
            assert_same(got, np.zeros_like(array))


def test_an_ignored_bias_has_a_zero_gradient():
    found = gradients(npx.fully_connected, normal(2, 3, 2), normal(4, 6), normal(4), no_bias=True)[
        1
    ]
    assert found[0].shape == (2, 3, 2)
    assert_same(found[2], np.zeros(4, "float32"))
