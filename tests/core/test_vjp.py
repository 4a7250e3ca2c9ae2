"""What `vjp` promises for every operator."""

from contextlib import suppress

import families
import numpy as np
import pytest
from differentiable import CALLS, differentiated, make_calls
from helpers import assert_close, assert_same, normal
from hypothesis import given
from hypothesis import strategies as st
from layouts import LAYOUTS
from samples import OPERATORS

import opsmith
from opsmith import npx, vjp

every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
X, WEIGHT = normal(2, 3), normal(4, 3)


def gradients_of(call, args=None, convert=np.asarray, **extra):
    result, pullback = vjp(call.op, *(args or call.args), **call.options, **extra)
    return pullback(convert(normal(*result.shape, dtype="float64", seed=7)))


def assert_all_same(got, want):
    for pair in zip(got, want, strict=True):
        assert_same(*pair)


def test_every_declared_gradient_has_a_sample():
    declared = {record.name: list(record.differentiable_by_position) for record in OPERATORS}
    tried = {
        name: [[*call.arrays][at] for at in differentiated(call)] for name, call in CALLS.items()
    }
    assert tried == {name: operands for name, operands in declared.items() if operands}


# A gradient that is passed straight through is not the derivative.
@pytest.mark.parametrize("name", [name for name in CALLS if not name.endswith("_ste")])
@given(st.tuples(st.integers(1, 3), *[st.integers(2, 9)] * 3), st.integers(0, 99))
def test_finite_differences(name, shape, seed):
    call, step = make_calls(*shape, seed)[name], 1e-7
    grad, gradients = normal(*call().shape, dtype="float64", seed=7), gradients_of(call)
    for position in differentiated(call):
        direction = normal(*gradients[position].shape, dtype="float64", seed=8)
        ahead, behind = call.args, call.args
        ahead[position] += step * direction
        behind[position] -= step * direction
        high, low = (np.nan_to_num(call(*args), neginf=0) for args in (ahead, behind))
        terms = grad * (high - low) / (2 * step)
        slope = np.sum(gradients[position] * direction)
        assert_close(slope, terms.sum(), atol=1e-6 * (1 + np.linalg.norm(terms)))


@every_call
def test_result_and_side_effects_are_those_of_one_plain_call(call):
    plain, args = call.args, call.args
    result, pullback = vjp(call.op, *args, **call.options)
    grad = normal(*result.shape, dtype="float64")
    first, second = pullback(grad), pullback(grad)
    assert_same(result, call(*plain))
    assert_all_same([*args, grad], [*plain, normal(*result.shape, dtype="float64")])
    assert_all_same(first, second)
    assert [at for at, each in enumerate(first) if each is not None] == differentiated(call)
    for gradient in (first[at] for at in differentiated(call)):
        others = [*args, grad, result, *(each for each in second if each is not None)]
        assert not any(np.shares_memory(gradient, other) for other in others)


@every_call
def test_a_change_to_the_result_is_refused_or_harmless(call):
    result, pullback = vjp(call.op, *call.args, **call.options)
    grad = normal(*result.shape, dtype="float64")
    before = pullback(grad)
    with suppress(ValueError):
        result *= -3
    assert_all_same(pullback(grad), before)


@every_call
def test_argnums_leaves_out_the_others(call):
    everything = gradients_of(call)
    for position in differentiated(call):
        want = [each if at == position else None for at, each in enumerate(everything)]
        assert_all_same(gradients_of(call, argnums=position), want)
    assert gradients_of(call, argnums=()) == (None,) * len(everything)


@every_call
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_a_gradient_has_its_arguments_shape_and_dtype(call, dtype):
    for narrowed in [*([at] for at in differentiated(call)), differentiated(call)]:
        args = [each.astype(dtype) if at in narrowed else each for at, each in enumerate(call.args)]
        wide = [each.astype(old.dtype) for each, old in zip(args, call.args, strict=True)]
        gradients, precise = gradients_of(call, args), gradients_of(call, wide)
        for at in differentiated(call):
            assert gradients[at].dtype == args[at].dtype
            scale = np.abs(precise[at]).max()
            assert_close(gradients[at], precise[at], atol=16 * np.finfo(dtype).eps * scale)


@every_call
@pytest.mark.parametrize("layout", [*LAYOUTS, np.ndarray.tolist], ids=lambda f: f.__name__)
def test_any_layout(call, layout):
    pairs = zip(call.arrays, call.args, strict=True)
    args = [each if name.startswith("running") else layout(each) for name, each in pairs]
    assert_all_same(gradients_of(call, args, layout), gradients_of(call))


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize("name", CALLS)
def test_the_same_bits_at_every_thread_count(name):
    call, found = make_calls(3, 33, 31, 37)[name], []
    for threads in (1, 2, 3):
        opsmith.set_num_threads(threads)
        args = [each.astype("float32") if each.dtype.kind == "f" else each for each in call.args]
        found.append(gradients_of(call, args))
        assert_all_same(found[-1], found[0])


@pytest.mark.parametrize("name", sorted(CALLS.keys() - families.listed("NEEDS_FIRST_SIZE")))
def test_an_empty_batch_gives_zeros(name):
    call = CALLS[name]
    batched = ("data", "x", "a", "b", "index", "query", "key", "value")
    pairs = zip(call.arrays, call.args, strict=True)
    args = [each[:0] if name in batched else each for name, each in pairs]
    gradients = gradients_of(call, args)
    for at in differentiated(call):
        assert_same(gradients[at], np.zeros_like(args[at]))


@every_call
def test_a_bad_grad_raises(call):
    result, pullback = vjp(call.op, *call.args, **call.options)
    for grad in (1.0, result[:1], result[None], result.reshape(-1, 1)):
        with pytest.raises(ValueError, match=f"{call.op.__name__}: grad must have the result's"):
            pullback(grad)
    for grad in (None, result.astype(complex), np.ma.masked_array(result)):
        with pytest.raises(TypeError, match=f"{call.op.__name__}: grad"):
            pullback(grad)


@every_call
def test_a_differentiable_array_by_keyword_is_refused(call):
    with pytest.raises(TypeError, match="by position"):
        vjp(call.op, **dict(zip(call.arrays, call.args, strict=True)), **call.options)


def test_options_and_absent_arrays_by_position_get_none():
    result, pullback = vjp(npx.fully_connected, X, WEIGHT, None, 4, argnums=(1, 2))
    assert [each is None for each in pullback(result)] == [True, False, True, True]
    assert len(vjp(npx.fully_connected, X, WEIGHT, bias=None)[1](result)) == 2


def test_an_integer_array_gets_none():
    result, pullback = vjp(npx.fully_connected, [[1, 2, 3]], WEIGHT)
    assert [each is None for each in pullback(result)] == [True, False]


@pytest.mark.parametrize("op", [npx.argsort, npx.one_hot, np.exp, len, "softmax", []])
def test_an_operator_with_no_gradient(op):
    with pytest.raises(TypeError, match=r"vjp: .* has no gradient"):
        vjp(op, X)


@pytest.mark.parametrize(
    ("error", "words", "args", "options"),
    [
        (TypeError, "data must hold floats", ([[1, 2]], [0]), {}),
        (TypeError, "data must be an array", (None, [0]), {}),
        (TypeError, "index has no gradient", (X, [0.0, 1.0]), {"argnums": 1}),
        (ValueError, "argnums has 2", (X, [0, 1]), {"argnums": 2}),
        (ValueError, "argnums has -1", (X, [0, 1]), {"argnums": [0, -1]}),
        (TypeError, "argnums must be", (X, [0, 1]), {"argnums": 0.0}),
        (TypeError, "argnums must be", (X, [0, 1]), {"argnums": True}),
        (TypeError, "out cannot", (X, [0, 1]), {"out": np.zeros(2, "float32")}),
        (TypeError, "unexpected keyword argument 'dim'", (X, [0, 1]), {"dim": 0}),
        (TypeError, "multiple values for argument 'axis'", (X, [0, 1], 1), {"axis": 1}),
        (TypeError, "missing 1 required", (X,), {}),
        (TypeError, "positional arguments", (X, [0, 1], 1, "clip", False, None), {}),
        (IndexError, "out of bounds", (X, [0, 3]), {"mode": "raise"}),
    ],
)
def test_bad_arguments(error, words, args, options):
    with pytest.raises(error, match=words):
        vjp(npx.pick, *args, **options)


def test_a_refusal_moves_no_statistics():
    mean, var = np.zeros(1), np.ones(1)
    with pytest.raises(TypeError, match="x must hold floats"):
        vjp(npx.batch_norm, [[1], [5]], [1], [0], mean, var, training=True)
    assert (mean[0], var[0]) == (0, 1)


@pytest.mark.parametrize(
    ("op", "args", "options", "name", "value"),
    [
        (npx.convolution, (X[None], normal(1, 2, 2)), {"stride": 2}, "dilate", [1]),
        (npx.deconvolution, (X[None], normal(2, 1, 3)), {}, "pad", [1]),
        (npx.pooling, (X[None],), {"stride": 2}, "kernel", np.array([2])),
        (npx.dropout, (normal(9, 9),), {"rng": 0, "training": True}, "axes", [0]),
        (npx.softmax, (X,), {}, "temperature", np.array(1.0)),
        (npx.leaky_relu, (X,), {}, "slope", np.array(0.1)),
    ],
)
def test_options_may_change_after_the_forward_pass(op, args, options, name, value):
    value = value.copy()
    result, pullback = vjp(op, *args, **options, **{name: value})
    grad = normal(*result.shape, seed=7)
    before = pullback(grad)
    value[0 if np.ndim(value) else ()] += 1
    assert_all_same(pullback(grad), before)


def test_target_shape_with_unsigned_options():
    found = [
        vjp(npx.deconvolution, X[None], normal(2, 1, 3), stride=stride, target_shape=6)[1]
        for stride in (2, np.uint64(2), np.uint64([2]))
    ]
    for pullback in found[1:]:
        assert_all_same(pullback(normal(1, 1, 6)), found[0](normal(1, 1, 6)))
