"""`npx.rnn`, against float64 NumPy and PyTorch."""

import numpy as np
import pytest
import reference
from families.recurrent import GATES, operands, parts_of, shapes_of_parts
from helpers import assert_close, assert_same, normal, planted, refuses
from hypothesis import given, settings
from hypothesis import strategies as st

import opsmith
from opsmith import npx, vjp

every_mode = pytest.mark.parametrize("mode", GATES)
every_cell = pytest.mark.parametrize(
    ("mode", "projection_size"), [*((mode, None) for mode in GATES), ("lstm", 3), ("lstm", 21)]
)
CLIP = {"lstm_state_clip_min": -0.3, "lstm_state_clip_max": 0.2}
X = normal(6, 4, 5, dtype="float64")
LENGTHS = np.array([2, 6, 1, 4])


def assert_like_reference(arrays, **options):
    got = npx.rnn(**arrays, **options, state_outputs=True)
    want = reference.rnn(**arrays, **options, state_outputs=True)
    for ours, exact in zip(got, want, strict=True):
        tolerance = 64 * np.finfo(ours.dtype).eps
        assert ours.dtype == arrays["data"].dtype
        assert_close(ours, exact, rtol=tolerance, atol=tolerance)


def results_and_gradients(arrays, **options):
    result, pullback = vjp(npx.rnn, *arrays.values(), **options, state_outputs=True)
    return [*result, *pullback(normal(*result[0].shape, seed=7))]


@pytest.mark.usefixtures("every_target")
@settings(max_examples=40)
@given(
    mode=st.sampled_from(list(GATES)),
    shape=st.tuples(st.integers(0, 4), st.sampled_from([0, 1, 2, 3, 7, 14]), st.integers(0, 20)),
    size=st.sampled_from([1, 3, 8, 16, 17, 33, 65, 130]),
    stack=st.tuples(st.integers(1, 3), st.integers(1, 2)),
    projection_size=st.none() | st.integers(1, 40),
    dtype=st.sampled_from(["float32", "float64"]),
    seed=st.none() | st.integers(0, 99),
)
def test_any_stack(mode, shape, size, stack, projection_size, dtype, seed):
    options = {"mode": mode, "bidirectional": stack[1] == 2}
    options["projection_size"] = projection_size if mode == "lstm" else None
    arrays = operands(normal(*shape, dtype=dtype), mode, size, *stack, options["projection_size"])
    if seed is not None:
        arrays["sequence_length"] = np.random.default_rng(seed).integers(0, shape[0] + 1, shape[1])
    assert_like_reference(arrays, **options)


@pytest.mark.usefixtures("every_target")
@pytest.mark.parametrize("shape", [(101, 13, 3), (5, 33, 3), (2, 300, 3)], ids=str)
def test_long_sequences_and_large_batches(shape):
    arrays = operands(normal(*shape), "gru", 5, sides=2)
    arrays["sequence_length"] = np.arange(shape[1]) % (shape[0] + 1)
    assert_like_reference(arrays, mode="gru", bidirectional=True)


@pytest.mark.usefixtures("every_isa")
@every_cell
@pytest.mark.parametrize("batch", [3, 33])
def test_the_same_bits_at_every_thread_count(mode, projection_size, batch):
    arrays = operands(normal(99 // batch, batch, 9), mode, 140, projection_size=projection_size)
    found = []
    for threads in (1, 2, 3):
        opsmith.set_num_threads(threads)
        found.append(results_and_gradients(arrays, mode=mode, projection_size=projection_size))
        for pair in zip(found[-1], found[0], strict=True):
            assert_same(*pair)


@pytest.mark.usefixtures("every_isa")
@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize(("mode", "projection"), [*((mode, 0) for mode in GATES), ("lstm", 3)])
def test_results_and_gradients_are_pytorchs(torch, mode, projection):
    size, rnn_utils = 35, torch.nn.utils.rnn
    arrays = operands(X, mode, size, 2, 2, projection)
    shapes = shapes_of_parts(mode, 5, size, projection or size, 2, 2, projection)
    extra = {"lstm": {"proj_size": projection}, "rnn_relu": {"nonlinearity": "relu"}}.get(mode, {})
    kind = getattr(torch.nn, mode.partition("_")[0].upper())
    module = kind(5, size, 2, bidirectional=True, dtype=torch.float64, **extra)
    parts = parts_of(arrays["parameters"], shapes)
    module.load_state_dict({name: torch.tensor(each) for name, each in parts.items()})
    x, _, *states = (torch.tensor(each, requires_grad=True) for each in arrays.values())
    packed = rnn_utils.pack_padded_sequence(x, LENGTHS, enforce_sorted=False)
    y, last = module(packed, tuple(states) if mode == "lstm" else states[0])
    y = rnn_utils.pad_packed_sequence(y)[0]
    y.backward(torch.tensor(normal(*y.shape, seed=7)).double())
    of_parameters = torch.cat([module.get_parameter(name).grad.ravel() for name in shapes])
    want = [y, *(last if mode == "lstm" else [last]), x.grad, of_parameters]
    want += [each.grad for each in states]

    options = {"mode": mode, "bidirectional": True, "projection_size": projection or None}
    got = results_and_gradients(arrays, **options, sequence_length=LENGTHS)
    for ours, theirs in zip(got, want, strict=True):
        assert_close(ours, theirs.detach().numpy(), atol=1e-12)


@every_cell
def test_padding_counts_for_nothing(mode, projection_size):
    arrays, lengths = operands(X, mode, 4, 2, 2, projection_size), [2, 6, 0, 4]
    options = {"mode": mode, "bidirectional": True, "projection_size": projection_size}
    spoilt = np.where((np.arange(6)[:, None] < lengths)[..., None], X, np.nan)
    got = results_and_gradients(arrays | {"data": spoilt}, **options, sequence_length=lengths)
    want = results_and_gradients(arrays, **options, sequence_length=lengths)
    for ours, clean in zip(got, want, strict=True):
        assert np.isfinite(ours).all()
        assert_same(ours, clean)
    assert_same(got[1][:, 2], arrays["state"][:, 2])


@pytest.mark.usefixtures("every_isa")
@every_mode
@pytest.mark.parametrize("value", [np.nan, np.inf, 1e30])
def test_a_wild_value_stays_in_its_sequence(mode, value):
    assert_like_reference(operands(planted(X, (4, 1, 0), value), mode, 9), mode=mode)


@pytest.mark.usefixtures("every_isa")
@pytest.mark.parametrize("clips_nan", [False, True])
def test_clipping(clips_nan):
    arrays = operands(X, "lstm", 9)
    arrays["state_cell"][0, 1, 2] = np.nan
    options = {"mode": "lstm", **CLIP, "lstm_state_clip_nan": clips_nan}
    assert_like_reference(arrays, **options)
    assert np.isfinite(npx.rnn(**arrays, **options)).all() == clips_nan


@pytest.mark.parametrize("options", [CLIP, {"p": 0.4, "rng": 3, "training": True}], ids=str)
def test_finite_differences(options):
    arrays, step = operands(X, "lstm", 7, 3, 2), 1e-7
    options = options | {"mode": "lstm", "bidirectional": True}
    y, pullback = vjp(npx.rnn, *arrays.values(), **options)
    assert_same(y, npx.rnn(**arrays, **options))
    grad = normal(*y.shape, dtype="float64", seed=7)
    for (name, array), gradient in zip(arrays.items(), pullback(grad), strict=True):
        direction = normal(*array.shape, dtype="float64", seed=8)
        high, low = (
            npx.rnn(**arrays | {name: array + each * direction}, **options)
            for each in (step, -step)
        )
        assert_close(
            np.sum(gradient * direction), np.sum(grad * (high - low)) / step / 2, atol=1e-6
        )


@every_cell
def test_a_loss_on_the_last_states(mode, projection_size):
    autograd = pytest.importorskip("autograd")
    from opsmith.autograd import npx as traced

    arrays, step = operands(X, mode, 4, 2, 2, projection_size), 1e-7
    options = {"mode": mode, "bidirectional": True, "projection_size": projection_size}
    options |= {"sequence_length": [2, 6, 0, 4], "state_outputs": True}

    def loss(arrays):
        results = traced.rnn(**arrays, **options)
        return sum((each * normal(*each.shape, seed=at)).sum() for at, each in enumerate(results))

    for name, gradient in autograd.grad(loss)(arrays).items():
        direction = normal(*gradient.shape, dtype="float64", seed=8)
        high, low = (loss(arrays | {name: arrays[name] + by * direction}) for by in (step, -step))
        assert_close(np.sum(gradient * direction), (high - low) / step / 2, atol=1e-6)


@pytest.mark.parametrize("result", [2, -1, None])
def test_a_pullback_of_a_result_that_is_not_there(result):
    (_, last), pullback = vjp(
        npx.rnn, *operands(X, "gru", 3).values(), mode="gru", state_outputs=True
    )
    with pytest.raises(ValueError, match=r"rnn: result must be one of \[0, 1\]"):
        pullback(last, result=result)


def test_training_drops_between_the_layers():
    first, second = operands(X, "gru", 5), operands(X[::-1], "gru", 5)
    second["parameters"] = second["parameters"][::-1]
    weights, biases = zip(
        *(np.split(each["parameters"], [-30]) for each in (first, second)), strict=True
    )
    stack = X, np.concatenate(weights + biases), np.concatenate([first["state"]] * 2)
    between = npx.rnn(**first, mode="gru")
    dropped = npx.dropout(between, 0.3, rng=5, training=True)
    for x, options in [(between, {}), (dropped, {"rng": 5, "training": True})]:
        want = npx.rnn(**second | {"data": x}, mode="gru")
        assert_same(npx.rnn(*stack, mode="gru", p=0.3, **options), want)
    assert_same(npx.rnn(**first, mode="gru", p=0.3, training=True), between)
    refuses(TypeError, "rng", npx.rnn, *stack, mode="gru", p=0.3, rng="seed", training=True)


def test_lengths_may_be_floats_or_ignored():
    arrays = operands(X, "gru", 3) | {"mode": "gru"}
    want = npx.rnn(**arrays, sequence_length=LENGTHS, use_sequence_length=True)
    assert_same(npx.rnn(**arrays, sequence_length=LENGTHS.astype("float32")), want)
    ignored = npx.rnn(**arrays, sequence_length=LENGTHS, use_sequence_length=False)
    assert_same(ignored, npx.rnn(**arrays))


def test_dask_keeps_the_batch_chunked():
    da = pytest.importorskip("dask.array")
    arrays = operands(X, "lstm", 3, 2) | {"sequence_length": LENGTHS}
    options = {"mode": "lstm", "state_outputs": True}
    lazy = arrays | {"data": da.from_array(X, 2)}
    for got, want in zip(npx.rnn(**lazy, **options), npx.rnn(**arrays, **options), strict=True):
        assert got.chunks[1] == (2, 2)
        assert_close(got.compute(), want, atol=1e-14)
    refuses(ValueError, "training", npx.rnn, **lazy, **options, p=0.5, rng=0, training=True)


@pytest.mark.parametrize(
    ("words", "change"),
    [
        ("data", {"data": X[0]}),
        (r"parameters must have shape \(120", {"parameters": np.ones(119)}),
        ("state", {"state_size": 4}),
        ("state", {"num_layers": 2}),
        ("state", {"bidirectional": True}),
        ("state_size", {"state_size": 0}),
        ("state_cell", {"state_cell": None}),
        ("state_cell", {"mode": "gru"}),
        ("mode", {"mode": "gru_reset_first"}),
        ("projection_size", {"projection_size": 0}),
        ("p", {"p": 1.5}),
        ("sequence_length", {"use_sequence_length": True}),
        ("sequence_length", {"sequence_length": [1, 2, 3]}),
        *(("sequence_length", {"sequence_length": [1, 2, 3, n]}) for n in (7, -1, 0.5, np.nan)),
        ("lstm_state_clip_max", {"lstm_state_clip_min": 0}),
        ("lstm_state_clip_max", {"lstm_state_clip_min": 1, "lstm_state_clip_max": 0}),
    ],
)
def test_bad_arguments(words, change):
    refuses(ValueError, words, npx.rnn, **operands(X, "lstm", 3) | {"mode": "lstm"} | change)
