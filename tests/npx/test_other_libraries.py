"""bfloat16, and the arrays of PyTorch, JAX and MLX."""

import sys

import numpy as np
import pytest
from differentiable import CALLS, differentiated
from helpers import assert_same, normal, refuses, result_dtype, run_python
from samples import LARGE, SMALL

from opsmith import binary, npx, vjp

bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
X = normal(4, 6).astype(bfloat16)


def narrowed(arrays):
    return [a.astype(bfloat16) if a.dtype.kind == "f" else a for a in arrays]


def widened(arrays):
    return [a.astype("float32") if a.dtype == bfloat16 else a for a in arrays]


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize("call", LARGE.values(), ids=LARGE)
def test_bfloat16_is_computed_in_float32(call):
    args = narrowed(call.args)
    halves = [a.astype("float16") if a.dtype == bfloat16 else a for a in args]
    dtype = result_dtype(call.op.__name__, halves, call.options)
    want = call(*widened(args)).astype(bfloat16 if dtype == "float16" else dtype)
    assert_same(call(*args), want)
    assert_same(call(*args, out=np.zeros_like(want)), want)


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_gradients_of_bfloat16(call):
    args = narrowed(call.args)
    (y, pullback), (_, precise) = (vjp(call.op, *a, **call.options) for a in (args, widened(args)))
    grad = normal(*y.shape).astype(bfloat16)
    for at in differentiated(call):
        got, want = pullback(grad)[at], precise(grad)[at]
        assert got.dtype == bfloat16
        assert np.abs(got.astype("float32") - want).max() <= 2**-6 * np.abs(want).max()


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("wide", ["float32", "float64"])
def test_a_wide_grad_of_a_bfloat16_result(call, wide):
    args = narrowed(call.args)
    (y, pullback), (_, precise) = (vjp(call.op, *a, **call.options) for a in (args, widened(args)))
    grad = normal(*y.shape, dtype=wide)
    for at in differentiated(call):
        got, want = pullback(grad)[at], precise(grad)[at]
        assert got.dtype == bfloat16
        assert np.abs(got.astype("float32") - want).max() <= 2**-6 * np.abs(want).max()


def test_a_wide_grad_is_not_rounded_to_bfloat16():
    _, pullback = vjp(npx.embedding, [0, 0], np.ones((1, 1), bfloat16))
    assert pullback(np.float32([[1 + 2**-12], [-1]]))[1].item() == 2**-12


@pytest.mark.parametrize(
    ("other", "want"),
    [("int64", bfloat16), ("float16", "float32"), ("float32", "float32"), ("float64", "float64")],
)
def test_promotion(other, want):
    assert npx.fully_connected(X, np.ones((2, 6), other)).dtype == want
    assert npx.fully_connected(np.ones((2, 6), other), X).dtype == want


@pytest.mark.usefixtures("every_isa")
def test_every_bit_pattern_sorts_and_packs():
    x = np.random.default_rng(0).permutation(2**16).astype("uint16").view(bfloat16)
    with np.errstate(invalid="ignore"):
        wide = x.astype("float32")
        assert_same(binary.binarize(x), wide >= 0)
    assert_same(npx.argsort(x), np.argsort(wide, kind="stable"))
    assert binary.pack(x) == binary.pack(wide)
    assert_same(
        npx.topk(X, k=2, ret_typ="mask"),
        npx.topk(*widened([X]), k=2, ret_typ="mask").astype(bfloat16),
    )


def test_bfloat16_as_an_option_and_as_out():
    assert npx.softmax(normal(3), dtype=bfloat16).dtype == bfloat16
    assert_same(npx.one_hot([1], 2, dtype=bfloat16), np.array([[0, 1]], bfloat16))
    assert np.isfinite(npx.pooling(X[None], 1, pad=1).astype("float32")).all()
    refuses(TypeError, "dtype", npx.argsort, X, dtype=bfloat16)
    for other in ("float16", "V2"):
        refuses(TypeError, "out", npx.relu, X, out=np.zeros(X.shape, other))


@pytest.mark.parametrize("library", ["torch", "jax.numpy", "mlx.core"])
@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_tensors(library, dtype):
    xp = pytest.importorskip(library)
    tensor = xp.asarray(X.astype("float32"))
    tensor = (
        tensor.to(getattr(xp, dtype)) if library == "torch" else tensor.astype(getattr(xp, dtype))
    )
    assert_same(npx.softmax(tensor), npx.softmax(X.astype(dtype)))
    assert_same(npx.softmax(tensor.T), npx.softmax(X.T.astype(dtype)))


def test_bfloat16_tensors_without_ml_dtypes(torch, monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    tensor = torch.tensor(X.astype("float32")).bfloat16()
    assert_same(npx.relu(tensor), np.maximum(X.astype("float32"), 0))
    one = np.ones(6)
    refuses(TypeError, "ml_dtypes", npx.batch_norm, X, one, one, tensor[0], one, training=True)


@pytest.mark.parametrize("dtype", ["bfloat16", "float32"])
def test_tensors_as_running_statistics(torch, dtype):
    *given, mean, variance = SMALL["batch_norm"].args
    arrays = [mean.astype(dtype), variance.astype(dtype)]
    tensors = [torch.tensor(a).to(getattr(torch, dtype)) for a in (mean, variance)]
    for statistics in (arrays, tensors):
        npx.batch_norm(*given, *statistics, training=True)
    assert_same(tensors[0].float().numpy(), arrays[0].astype("float32"))
    assert not np.array_equal(arrays[0], mean.astype(dtype))


def test_an_old_numpy_is_named(torch, monkeypatch):
    monkeypatch.setattr(np, "__version__", "2.0.2")
    monkeypatch.setattr(np, "from_dlpack", lambda t: np.broadcast_to(t.numpy(), t.shape))
    args = map(torch.from_numpy, SMALL["batch_norm"].args)
    refuses(ValueError, r"NumPy 2\.0\.2", npx.batch_norm, *args, training=True)


def test_a_jax_tracer_is_refused_with_the_remedy():
    jax = pytest.importorskip("jax")
    for function in (npx.relu, lambda x: npx.relu([x, x]), binary.pack):
        with pytest.raises(TypeError, match=r"JAX is tracing .*jax\.pure_callback"):
            jax.jit(function)(normal(3))


def test_a_sharded_jax_array():
    pytest.importorskip("jax")
    code = """
        import jax, numpy as np
        from opsmith import npx
        rows = jax.NamedSharding(jax.make_mesh((2,), ("rows",)), jax.sharding.PartitionSpec("rows"))
        for dtype in ("float32", "bfloat16"):
            print(npx.relu(jax.device_put(np.array([-1, 2], dtype), rows)).astype(int))
    """
    flags = "--xla_force_host_platform_device_count=2"
    assert run_python(code, XLA_FLAGS=flags).split("\n") == ["[0 2]"] * 2
