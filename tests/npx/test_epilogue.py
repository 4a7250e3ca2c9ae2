"""`activation=` and `residual=`. methods/test_forced.py tries them on every method too."""

import numpy as np
import pytest
import reference
from helpers import assert_close, assert_right, assert_same, check, normal, planted, refuses
from numpy import inf, nan
from pullbacks import check_by_differences
from samples import LARGE, SMALL

from opsmith import npx, vjp

LAYERS = ["fully_connected", "convolution", "deconvolution"]
every_layer = pytest.mark.parametrize("call", [SMALL[name] for name in LAYERS], ids=LAYERS)
every_activation = pytest.mark.parametrize("activation", list(reference.ACTIVATIONS))
every_isa = pytest.mark.usefixtures("every_isa")


def residual_for(call, dtype="float32"):
    return normal(*call().shape, dtype=dtype, seed=5)


def identities(values):
    """Yield layers that sum nothing but `values`, from the tiniest call to tiles of each kind."""
    one = np.ones((1, 1, 1), values.dtype)
    yield npx.fully_connected, [values[:, None], one[0]], {}
    yield npx.fully_connected, [np.tile(values, 9)[:, None], np.tile(one[0], (70, 1))], {}
    yield npx.convolution, [values[None, None], one], {}
    yield npx.deconvolution, [values[None, None], one], {}
    image = np.resize(values, (1, 9, 16, 19))
    weight = np.ones((19, 1, 1, 1), values.dtype)
    yield npx.convolution, [image, weight], {"num_group": 19, "layout": "NHWC"}


@every_isa
@every_layer
def test_every_activation(call, dtype):
    args, residual = [arg.astype(dtype) for arg in call.args], residual_for(call, dtype)
    for activation in [None, *reference.ACTIVATIONS]:
        check(call.op, *args, **call.options, activation=activation, residual=residual)


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("name", LAYERS)
def test_large_calls_give_the_separate_operators_bits(name):
    call = LARGE[name]
    residual = planted(residual_for(call), (0, 0, 0, [0, 1, 2]), [inf, -inf, nan])
    sums = call() + residual
    assert_same(call(residual=residual), sums)
    for activation in ("relu", "gelu"):
        got = call(activation=activation, residual=residual)
        assert_same(got, npx.activation(sums, activation))


@every_isa
@every_activation
def test_special_values_and_underflow(activation, dtype):
    tiny = np.finfo(dtype).tiny
    edge = np.log(tiny)
    for values in [
        [nan, inf, -inf, 0, -3, 3, 6],
        [tiny / 4, -tiny / 4, tiny, -tiny, 1.5 * tiny, 4 * tiny],
        [edge - 8, edge - 3, edge + 1, 3 - edge, -np.sqrt(-2 * edge) - 0.2],
    ]:
        for op, args, options in identities(np.array(values, dtype)):
            got = op(*args, **options, activation=activation)
            assert not np.any((got != 0) & (abs(got) < tiny))
            want = npx.activation(op(*args, **options), activation)
            assert_close(got, want, rtol=4 * np.finfo(dtype).eps, atol=2 * tiny)


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("calls", [SMALL, LARGE], ids=["small", "large"])
def test_out_may_be_the_residual(name, calls):
    call, residual = calls[name], residual_for(calls[name])
    want = call(activation="relu", residual=residual)
    assert call(activation="relu", residual=residual, out=residual) is residual
    assert_same(residual, want)


@every_layer
def test_residuals_of_other_kinds(call):
    residual = np.round(4 * residual_for(call))
    want = call(residual=residual)
    for other in [np.asfortranarray(residual), residual.astype(">f4"), residual.astype("int8")]:
        assert_same(call(residual=other), want)
    wide = [arg.astype("float64") for arg in call.args]
    assert_same(call(residual=residual.tolist()), call(*wide, residual=residual))


@every_layer
def test_a_narrow_result_is_rounded_once(call):
    args, options = [arg.astype("float16") for arg in call.args], {"activation": "silu"}
    options |= call.options | {"residual": residual_for(call, "float16")}
    got = call.op(*args, **options)
    assert_right(got, call.op.__name__, args, options)
    assert_same(vjp(call.op, *args, **options)[0], got)


def test_empty_sums_and_empty_results():
    for rows, depth in [(3, 0), (0, 4)]:
        args = normal(rows, depth), normal(5, depth), normal(5)
        check(npx.fully_connected, *args, activation="sigmoid", residual=normal(rows, 5))


@every_layer
def test_bad_arguments(call):
    residual = residual_for(call)
    for error, name, value in [
        (ValueError, "residual", residual[:1]),
        (ValueError, "residual", residual.ravel()),
        (ValueError, "residual", 1.0),
        (TypeError, "residual", residual.astype(complex)),
        (ValueError, "activation", "swish"),
        (TypeError, "activation", npx.relu),
    ]:
        refuses(error, name, call.op, *call.args, **call.options, **{name: value})
        with pytest.raises(error, match=f"^{call.op.__name__}: {name}"):
            vjp(call.op, *call.args, **call.options, **{name: value})


@every_layer
@every_activation
def test_gradients_with_a_constant_residual(call, activation):
    args = [arg.astype("float64") for arg in call.args]
    options = call.options | {"activation": activation, "residual": residual_for(call, "float64")}
    check_by_differences(call.op, args, options)
    result, pullback = vjp(call.op, *args, **options)
    assert_same(result, call.op(*args, **options))
    assert len(pullback(result)) == len(args)
