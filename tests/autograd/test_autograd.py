"""The operators as primitives of the autograd package."""

import inspect
import pickle

import numpy as np
import pytest
from differentiable import CALLS, differentiated
from helpers import assert_close, assert_same, normal, refuses, run_python

import opsmith

autograd = pytest.importorskip("autograd")

import autograd.numpy as anp  # noqa: E402
from autograd.test_util import check_grads  # noqa: E402
from autograd.tracer import getval  # noqa: E402

from opsmith.autograd import npx  # noqa: E402

every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
X = normal(4, 3, dtype="float64")


def test_every_function_is_there_under_its_own_signature():
    assert set(npx.__all__) == {*opsmith.npx.__all__, "sign"}
    for name in opsmith.npx.__all__:
        ours = getattr(npx, name)
        assert inspect.signature(ours) == inspect.signature(getattr(opsmith.npx, name))
        assert pickle.loads(pickle.dumps(ours)) is ours


def test_untraced_calls_are_the_plain_ones():
    out = np.empty_like(X)
    assert npx.softmax(X, out=out) is out
    assert_same(out, opsmith.npx.softmax(X))
    assert_same(npx.argsort(X), opsmith.npx.argsort(X))


@pytest.mark.parametrize("name", ["fully_connected", "convolution", "deconvolution"])
@pytest.mark.parametrize("activation", [None, "silu"])
def test_a_residual_is_traced(name, activation):
    call = CALLS[name]

    def layer(residual, *args):
        return getattr(npx, name)(*args, **call.options, activation=activation, residual=residual)

    residual = normal(*call().shape, dtype="float64", seed=4)
    check_grads(layer, argnum=(0, 1, 2, 3), modes=["rev"], order=1)(residual, *call.args)
    pullback, _ = autograd.make_vjp(layer)(residual, *call.args)
    assert not np.shares_memory(pullback(residual), residual)


@every_call
@pytest.mark.parametrize("by_keyword", [False, True])
def test_gradients_and_side_effects_are_those_of_one_vjp(call, by_keyword):
    op, plain = getattr(npx, call.op.__name__), call.args
    want, pullback = opsmith.vjp(call.op, *plain, **call.options)
    grad = normal(*want.shape, dtype="float64")

    def function(*args):
        if by_keyword:
            return op(**dict(reversed(list(zip(call.arrays, args, strict=True)))), **call.options)
        return op(*args, **call.options)

    for positions in (differentiated(call), differentiated(call)[-1:]):
        args = call.args
        traced_pullback, result = autograd.make_vjp(function, positions)(*args)
        assert_same(result, want)
        for position, gradient in zip(positions, traced_pullback(grad), strict=True):
            assert_same(gradient, pullback(grad)[position])
        for pair in zip(args, plain, strict=True):
            assert_same(*pair)


def test_a_whole_model_against_finite_differences():
    def loss(p):
        x = npx.embedding([[0, 2, 2], [1, 0, 3]], p["table"])
        scores = npx.batch_dot(x, x, transpose_b=True)
        x = x + npx.batch_dot(npx.masked_softmax(scores, np.tri(3, dtype=bool)[None]), x)
        x = npx.leaky_relu(npx.layer_norm(x, p["gamma"], beta=p["gamma"] * 2), act_type="gelu")
        logits = npx.fully_connected(x, weight=p["table"], flatten=False)
        return -anp.mean(npx.pick(npx.log_softmax(logits), [[1, 0, 3], [2, 2, 0]]))

    check_grads(loss, modes=["rev"], order=1)({"table": X, "gamma": X[0]})


def test_a_generator_is_drawn_from_once():
    rng, twin = np.random.default_rng(0), np.random.default_rng(0)
    gradient = autograd.grad(lambda x: anp.sum(npx.dropout(x, rng=rng, training=True)))(X)
    assert_same(gradient, npx.dropout(np.ones_like(X), rng=twin, training=True))
    assert rng.random() == twin.random()


def test_statistics_that_move_later_do_not_change_a_gradient():
    def loss(x, gamma, moves):
        mean, var = np.zeros(3), np.ones(3)
        y = npx.batch_norm(x, gamma, X[0], mean, var)
        npx.batch_norm(X, X[0], X[0], mean, var, training=moves)
        return anp.sum(y * X)

    moved, still = (autograd.grad(loss, (0, 1))(X, X[1], moves) for moves in (True, False))
    assert_same(np.vstack(moved), np.vstack(still))


def test_lists_and_scalars_of_traced_values():
    assert autograd.grad(lambda x: npx.log_softmax(x)[0])([0.0, 0.0]) == [0.5, -0.5]
    assert autograd.grad(lambda x: npx.log_softmax([x, 0.0])[1])(0.0) == -0.5
    assert autograd.grad(npx.sigmoid)(0.0) == 0.25


def test_an_ignored_bias_has_a_gradient_of_zero():
    gradient = autograd.grad(lambda b: anp.sum(npx.fully_connected(X, X, b, no_bias=True)))
    assert_same(gradient(np.ones(4)), np.zeros(4))


def test_indices_come_out_plain():
    def loss(x):
        values, indices = npx.topk(x, k=2, ret_typ="both")
        assert type(indices) is np.ndarray
        return anp.sum(values * x[indices])

    assert_same(autograd.grad(loss)(np.array([1.0, 3.0, 2.0])), np.array([0.0, 6.0, 4.0]))


def test_statistics_can_be_read_but_not_differentiated():
    def loss(x, use):
        y, mean, _ = npx.layer_norm(x, X[0], X[1], output_mean_var=True)
        return anp.sum(y * X) + anp.sum(use(mean))

    want = autograd.grad(lambda x: anp.sum(npx.layer_norm(x, X[0], X[1]) * X))(X)
    assert_same(autograd.grad(loss)(X, getval), want)
    with pytest.raises(NotImplementedError, match="layer_norm: only its first result"):
        autograd.grad(loss)(X, lambda mean: mean)


@pytest.mark.parametrize(
    ("words", "function"),
    [
        ("argsort: data", lambda x: npx.argsort(x, dtype="float64")),
        ("one_hot: data", lambda x: npx.one_hot(x, 3)),
        ("topk: ret_typ='mask'", lambda x: npx.topk(x, ret_typ="mask")),
        ("pick: index", lambda x: npx.pick(X, x)),
        ("softmax: temperature", lambda x: npx.softmax(X, temperature=x[0])),
        ("batch_norm: running_mean", lambda x: npx.batch_norm(X.T, x, x, x, np.ones(4))),
    ],
)
def test_what_has_no_gradient_raises(words, function):
    with pytest.raises(TypeError, match=f"{words}.* no gradient"):
        autograd.grad(lambda x: anp.sum(function(x)))(np.ones(4))


@every_call
def test_second_derivatives_raise(call):
    position = differentiated(call)[0]

    def total(array, scale=1.0):
        args = call.args
        args[position] = array
        return scale * anp.max(getattr(npx, call.op.__name__)(*args, **call.options))

    array = call.args[position]
    with pytest.raises(NotImplementedError, match=f"{call.op.__name__}: second derivatives"):
        autograd.grad(lambda x: anp.sum(autograd.grad(total)(x)))(array)
    with pytest.raises(NotImplementedError, match="second derivatives"):
        autograd.grad(lambda scale: anp.sum(autograd.grad(total)(array, scale)))(2.0)
    with pytest.raises(NotImplementedError, match="forward-mode"):
        autograd.make_jvp(total)(array)(array)


def test_a_mixed_second_derivative_raises():
    def penalty(weight):
        return anp.sum(autograd.grad(lambda x: anp.sum(npx.fully_connected(x, weight)))(X))

    with pytest.raises(NotImplementedError, match="second derivatives"):
        autograd.grad(penalty)(X)


def test_nested_traces_may_share_a_first_derivative():
    def inner_value(weight):
        total = autograd.value_and_grad(lambda x: anp.sum(npx.fully_connected(x, weight)))
        return total(X)[0]

    assert_close(autograd.grad(inner_value)(X), np.tile(X.sum(0), (4, 1)), atol=1e-12)


def test_out_is_refused():
    with pytest.raises(TypeError, match="softmax: out"):
        autograd.grad(lambda x: npx.softmax(x, out=np.empty(3))[0])(X[0])


def test_a_plain_operator_names_the_remedy():
    with pytest.raises(TypeError, match=r"softmax: autograd is tracing data.*opsmith\.autograd"):
        autograd.grad(lambda x: opsmith.npx.softmax(x)[0])(X[0])


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_sign(dtype):
    x = np.array([-2, -1, -0.0, 0, 0.5, 1, np.inf, np.nan], dtype)
    assert_same(npx.sign(x), opsmith.binary.unpack(opsmith.binary.pack(x)).astype(dtype))
    grad = np.arange(1, 9, dtype=dtype)
    for clip, passed in [(1, [0, 1, 1, 1, 1, 1, 0, 0]), (0.5, [0, 0, 1, 1, 1, 0, 0, 0]), (None, 1)]:
        pullback, _ = autograd.make_vjp(npx.sign)(x, clip)
        assert_same(pullback(grad), grad * np.array(passed, dtype))
    assert autograd.grad(npx.sign)(0.5) == 1


def test_bad_sign():
    refuses(TypeError, "data", npx.sign, np.uint8([1]))
    refuses(TypeError, "clip", npx.sign, X, "1")
    refuses(ValueError, "clip", npx.sign, X, -1)


def test_the_missing_extra_is_named():
    code = """
        import sys
        sys.modules["autograd"] = None
        import opsmith
        try:
            opsmith.autograd
        except ImportError as error:
            print(error)
    """
    assert "opsmith[autograd]" in run_python(code)


def test_sign_stops_any_gradient_beyond_the_clip():
    pullback, _ = autograd.make_vjp(npx.sign)(np.array([3.0, -3.0, 1.0]))
    assert_same(pullback(np.array([np.inf, np.nan, np.inf])), np.array([0, 0, np.inf]))
    pullback, _ = autograd.make_vjp(npx.sign)(np.float16([65504, np.inf]), 1e9)
    assert_same(pullback(np.float16([1, 1])), np.float16([1, 0]))


def test_vjp_takes_the_traceable_functions():
    ours, plain = (opsmith.vjp(module.softmax, X, axis=0)[1] for module in (npx, opsmith.npx))
    assert_same(ours(X)[0], plain(X)[0])
    assert_same(opsmith.vjp(npx.sign, [0.5, 3.0])[1]([2, 2])[0], np.array([2.0, 0.0]))
    with pytest.raises(TypeError, match="argsort has no gradient"):
        opsmith.vjp(npx.argsort, X)


def test_float_indices_of_topk_are_plain():
    def largest(x):
        _, indices = npx.topk(x, ret_typ="both", dtype="float32")
        return anp.sum(npx.pick(x, indices))

    assert_same(autograd.grad(largest)(X), np.eye(3)[X.argmax(1)])
