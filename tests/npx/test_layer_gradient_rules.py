"""The rules that the gradients of the softmaxes, activations and normalisations all follow."""

import itertools

import numpy as np
import pytest
from helpers import assert_close, assert_same, normal, positive
from layouts import LAYOUTS
from pullbacks import assert_same_gradients, pull_back

import opsmith
from opsmith import ffi, npx, vjp

# The operator, how many parameters it takes along axis 1, and its options.
CALLS = {
    "softmax": (npx.softmax, 0, {"axis": 1}),
    "log_softmax": (npx.log_softmax, 0, {}),
    "mish": (npx.activation, 0, {"act_type": "mish"}),
    "gelu": (npx.leaky_relu, 0, {"act_type": "gelu"}),
    "prelu": (npx.leaky_relu, 1, {"act_type": "prelu"}),
    "layer_norm": (npx.layer_norm, 2, {"axis": 1}),
    "group_norm": (npx.group_norm, 2, {}),
    "inference": (npx.batch_norm, 4, {}),
    "training": (npx.batch_norm, 4, {"training": True}),
}
every_call = pytest.mark.parametrize("name", CALLS)
every_call_with_parameters = pytest.mark.parametrize("name", [n for n in CALLS if CALLS[n][1]])


def make(name, shape, dtype="float32"):
    op, count, options = CALLS[name]
    return op, [normal(*shape, dtype=dtype), *positive(count, shape[1], dtype=dtype)], options


@every_call
@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize("shape", [(1, 3, 50_001), (2003, 67), (37, 6, 601), (9, 9001)], ids=str)
def test_same_bits_at_any_thread_count(name, shape, dtype):
    call, grad = make(name, shape, dtype), normal(*shape, dtype=dtype, seed=1)
    results = []
    for threads in (1, 2, 3):
        opsmith.set_num_threads(threads)
        results.append([g.tobytes() for g in pull_back(*call, grad)[1] if g is not None])
    assert results[0] == results[1] == results[2]


@every_call_with_parameters
@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("shape", [(301, 67), (9, 6, 601)], ids=str)
def test_argnums_changes_no_value(name, shape):
    call = make(name, shape)
    grad, everything = pull_back(*call)
    positions = range(min(len(everything), 3))
    for chosen in (c for count in (1, 2) for c in itertools.combinations(positions, count)):
        wants = [want if i in chosen else None for i, want in enumerate(everything)]
        assert_same_gradients(pull_back(*call, grad, chosen)[1], wants)


@every_call_with_parameters
@pytest.mark.parametrize("shape", [(2**21, 2), (1, 2, 2**21)], ids=str)
def test_long_sums_do_not_drift(name, shape):
    op, count, options = CALLS[name]
    x, tenth = np.full(shape, -1, "float32"), np.float32(0.1)
    args = [x, *np.ones((count, 2), "float32")]
    _, gradients = pull_back(op, args, options, x * -tenth)
    got = -gradients[1] if name == "prelu" else gradients[2]
    assert_close(got, [2**21 * float(tenth)] * 2, rtol=4e-6)


@every_call
@pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.__name__)
def test_any_layout(name, layout):
    op, args, options = make(name, (3, 4, 9))
    grad, wants = pull_back(op, args, options)
    _, pullback = vjp(op, *map(layout, args[:3]), *args[3:], **options)
    assert_same_gradients(pullback(layout(grad)), wants)


@every_call
def test_nothing_is_changed_and_a_pullback_can_run_again(name):
    op, args, options = make(name, (3, 4, 9))
    y, pullback = vjp(op, *args, **options)
    grad = normal(*y.shape, seed=1)
    watched = [y, grad, *args]
    before = [array.copy() for array in watched]
    assert_same_gradients(pullback(grad), pullback(grad))
    assert_same_gradients(watched, before)


@every_call
def test_float16_is_computed_in_float32(name):
    op, args, options = make(name, (3, 4, 9), "float16")
    grad, gots = pull_back(op, args, options)
    _, wants = pull_back(op, [arg.astype("float32") for arg in args], options, grad)
    for got, want in zip(gots[:3], wants, strict=False):
        assert got.dtype == "float16"
        assert_close(got, want, rtol=2**-11, atol=1e-6)


@every_call_with_parameters
def test_mixed_dtypes(name):
    op, args, options = make(name, (3, 4, 9), "float64")
    for dtype in ("float32", "int64"):
        x = (3 * args[0]).astype(dtype)
        grad, (dx, *gots) = pull_back(op, [x, *args[1:]], options)
        _, (wide, *wants) = pull_back(op, [x.astype("float64"), *args[1:]], options, grad)
        assert_same(dx, None if dtype == "int64" else wide.astype(dtype))
        assert_same_gradients(gots, wants)


@every_call
@pytest.mark.parametrize("shape", [(0, 2), (2, 0), (0, 2, 3), (3, 0, 3), (3, 2, 0)], ids=str)
def test_empty(name, shape):
    op, args, options = make(name, shape)
    _, gradients = pull_back(op, args, options)
    assert_same_gradients(gradients[:3], [np.zeros_like(arg) for arg in args[:3]])


X, ROW = np.ones((2, 3)), np.ones(3)


@pytest.mark.parametrize(
    ("name", "rest"),
    [
        ("softmax.gradient", [-1, None, None, None, False]),
        ("activation.gradient", ["relu"]),
        ("leaky_relu.gradient", [ROW, "prelu", 0, 0, 0]),
        ("leaky_relu.gamma_gradient", [ROW]),
        ("layer_norm.gradient", [ROW, -1, 0, True, True]),
        ("group_norm.gradient", [ROW, 1, 0, True, True]),
        ("rms_norm.gradient", [ROW, -1, 0, True, True]),
        ("batch_norm.gradient", [ROW, ROW, ROW, 0, False, 1, True, True]),
        ("batch_norm.training_gradient", [ROW, ROW, 0, False, 1, True, True]),
    ],
)
def test_packed_gradients_check_their_shapes(name, rest):
    packed = ffi.get_function(f"npx.{name}")
    with pytest.raises(ValueError, match="grad must have"):
        packed(X, X[:1], *rest, None)
    for position in (i for i, value in enumerate(rest) if value is ROW):
        with pytest.raises(ValueError, match="must have"):
            packed(X, X, *rest[:position], ROW[:2], *rest[position + 1 :], None)
