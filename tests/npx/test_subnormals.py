"""No activation or softmax hands a subnormal number on, yet subnormal operands count."""

import numpy as np
import pytest
import reference
from helpers import assert_close, assert_same, check, linux_only, normal, run_python
from samples import ELEMENTWISE

from opsmith import npx, vjp

every_target = pytest.mark.usefixtures("every_target")

CURVES = {
    **{name: (npx.activation, {"act_type": name}) for name in reference.ACTIVATIONS},
    **{
        f"leaky_relu.{name}": (npx.leaky_relu, {"act_type": name})
        for name in ("leaky", "elu", "selu", "gelu", "gelu_tanh", "rrelu")
    },
    **{f"npx.{record.name}": (record.function, {}) for record in ELEMENTWISE if record.packed},
}


def count_subnormals(array):
    return np.count_nonzero((array != 0) & (np.abs(array) < np.finfo(array.dtype).tiny))


def normal_numbers(dtype):
    """Every exponent, and closely where each kind of tail underflows."""
    info = np.finfo(dtype)
    powers = np.geomspace(float(info.tiny), float(info.max) / 2, 6000)
    sizes = np.concatenate([powers, np.linspace(0, -1.2 * np.log(info.tiny), 40_000)])
    return np.concatenate([sizes, -sizes]).astype(dtype)


@every_target
@pytest.mark.parametrize("name", CURVES)
@pytest.mark.parametrize("view", [np.s_[:], np.s_[:, :500], np.s_[:3, :7]], ids=str)
def test_activations_and_their_gradients(name, dtype, view):
    op, options = CURVES[name]
    y, pullback = vjp(op, normal_numbers(dtype).reshape(-1, 1000)[view], **options)
    assert count_subnormals(y) == count_subnormals(pullback(np.full_like(y, 0.3))[0]) == 0


@every_target
@pytest.mark.parametrize("name", CURVES)
def test_normal_results_are_not_flushed(name):
    op, options = CURVES[name]
    check(op, -np.linspace(9, 100, 20_000, dtype="float32"), **options)


@every_target
@pytest.mark.parametrize("op", [npx.softmax, npx.log_softmax], ids=lambda op: op.__name__)
@pytest.mark.parametrize(
    ("shape", "axis"), [((3,), 0), ((90, 900), 1), ((9000, 9), 1), ((90, 900), 0)]
)
def test_softmaxes_and_their_gradients(op, dtype, shape, axis):
    x = normal(*shape, dtype=dtype) * -np.log(np.finfo(dtype).tiny) / 2
    x.flat[:2] = 0, np.log(np.finfo(dtype).tiny) - 3
    y, pullback = vjp(op, x, axis)
    assert count_subnormals(y) == count_subnormals(pullback(normal(*shape, dtype=dtype))[0]) == 0


@every_target
@pytest.mark.parametrize(
    ("op", "data", "weight"),
    [
        (npx.fully_connected, (1, 300), (200, 300)),
        (npx.fully_connected, (70, 300), (200, 300)),
        (npx.convolution, (1, 32, 20, 20), (32, 32, 3, 3)),
        (npx.convolution, (1, 32, 20, 20), (32, 32, 1, 1)),
        (npx.deconvolution, (1, 32, 20, 20), (32, 8, 2, 2)),
    ],
)
def test_subnormal_operands_count_in_products(op, data, weight):
    x, w = np.abs(normal(*data)) * np.float32(1e-39), np.abs(normal(*weight)) * np.float32(1e30)
    assert_close(op(x, w), getattr(reference, op.__name__)(x, w), rtol=1e-3)


@every_target
@pytest.mark.parametrize("size", [1e-22, 1e-27, 1e-33, 3e-38, 1e-39])
@pytest.mark.parametrize("eps", [1e-12, 1e-40])
@pytest.mark.parametrize("offset", [0, 0.1, 100])
@pytest.mark.parametrize(
    ("op", "shape", "axes", "options"),
    [
        (npx.layer_norm, (9, 70), (1,), {}),
        (npx.group_norm, (3, 4, 37), (1, 2), {}),
        (npx.batch_norm, (3, 4, 37), (0, 2), {"training": True}),
    ],
    ids=["layer", "group", "batch"],
)
def test_faint_data_is_normalised_to_every_digit(op, shape, axes, options, offset, eps, size):
    x = ((normal(*shape, dtype="float64") + offset) * size).astype("float32")
    gamma, grad = normal(shape[1], seed=1), normal(*shape, seed=2)
    running = np.ones((2 * (op is npx.batch_norm), shape[1]), "float32")
    y, pullback = vjp(op, x, gamma, 0 * gamma, *running, eps=eps, **options)

    wide = x.astype("float64")
    inverse = 1 / np.sqrt(wide.var(axes, keepdims=True) + eps)
    standard = (wide - wide.mean(axes, keepdims=True)) * inverse
    factor = gamma.astype("float64").reshape(-1, *[1] * (x.ndim - 2))
    h = grad * factor
    through = standard * (h * standard).mean(axes, keepdims=True) + h.mean(axes, keepdims=True)
    dgamma = (grad * standard).sum((0, *range(2, x.ndim)))
    wanted = standard * factor, (h - through) * inverse, dgamma
    for got, want in zip((y, *pullback(grad)[:2]), wanted, strict=True):
        assert_close(got, want, atol=1e-5 * np.abs(want).max())


@every_target
def test_the_statistics_of_faint_rows():
    x, ones = (normal(9, 70) + 3) * np.float32(1e-38), np.ones(70, "float32")
    _, mean, deviation = npx.layer_norm(x, ones, ones, eps=0.25, output_mean_var=True)
    assert_close(mean, x.mean(1, "float64", keepdims=True), rtol=2e-7)
    assert_same(deviation, np.full_like(mean, 0.5))


@every_target
def test_max_pooling_passes_subnormals_on():
    x, options = normal(2, 8, 40, 40) * np.float32(1e-39), {"kernel": 3, "stride": 2, "pad": 1}
    assert_same(npx.pooling(x, **options), reference.pooling(x, **options).astype("float32"))


def test_the_callers_mode_comes_back(torch):
    tiny = np.full(4, np.finfo("float32").tiny)
    for flushes in (True, False):
        torch.set_flush_denormal(flushes)
        npx.sigmoid(normal(70_000))
        assert_same((tiny / 2).view("int32") == 0, np.full(4, flushes))


@linux_only
def test_a_signal_handler_has_the_callers_mode():
    code = """
        import signal, sys, numpy as np
        from opsmith import npx
        x, seen = np.ones((2000, 2000), "float32"), []
        signal.signal(signal.SIGALRM, lambda *_: seen.append(float(sys.float_info.min / 2).hex()))
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        npx.fully_connected(x, x)
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(*set(seen))
    """
    assert run_python(code, OPSMITH_NUM_THREADS="1") == "0x0.8000000000000p-1022"
