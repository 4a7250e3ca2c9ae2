"""What every declared operator must come with, and what follows from its record."""

import copy
import inspect
import re

import numpy as np
import pytest
import reference
from bad_input.spoilers import SPOILERS, VAST
from bad_input.subjects import BINARY, NPX, SUBJECTS
from helpers import assert_same, normal
from layouts import LAYOUTS, WRITABLE_LAYOUTS
from real_mxnet import NOT_OPERATORS
from samples import OPERATORS, SMALL

from opsmith import binary, ffi, npx
from opsmith._core.declaration import Gradient, NoGradient, list_operators, record_of
from opsmith._core.described import Described
from opsmith._core.stored import map_storage, storage_of
from opsmith.bench._catalogue import OPERATORS as CATALOGUE
from opsmith.bench._studies import STUDIES, Choice

DECLARED = [r for r in list_operators() if r.body.__module__.split(".")[1] in ("npx", "binary")]
CALLS = [call for call in (*NPX, *BINARY) if record_of(call.function)]
PACKED = [call for call in SUBJECTS if call.name.startswith(("packed.npx", "packed.binary"))]
# These make a Weight or read one, and are no operators.
PACKED = [call for call in PACKED if not call.name.startswith("packed.npx.prepare")]
BENCHMARKED = {
    f"npx.{name.removeprefix('npx.')}" for name, op in CATALOGUE.items() if op.namespace == "npx"
}
# The study packs a vector and the weights as two cases.
BENCHMARKED |= {
    case.operator.removesuffix("_vector") for case in STUDIES["binary"].select(Choice()).cases
}
ERRORS = (TypeError, ValueError, IndexError)
# Only the elements can show these faults.
ABOUT_VALUES = (
    r"holds (NaN|-?inf|\S+,)|(label|lengths?) holds|index \S+ is out of bounds|mask keeps only"
)


def label(record):
    return f"{record.body.__module__.split('.')[1]}.{record.name}"


def each_of(calls):
    return pytest.mark.parametrize("call", calls, ids=lambda call: call.name)


every_operator = pytest.mark.parametrize("record", DECLARED, ids=label)


def arrays_of(results):
    results = () if results is None else results
    return [storage_of(each) for each in (results if isinstance(results, tuple) else [results])]


def outcome(function, arguments):
    """Return the results' shapes and dtypes, or the error's type and words."""
    try:
        results = function(arguments)
    except ERRORS as error:
        return type(error), str(error)
    return [(each.shape, each.dtype) for each in arrays_of(results)]


def without_out(call):
    return copy.deepcopy(call.arguments) | ({"out": None} if "out" in call.arguments else {})


@pytest.mark.parametrize(("module", "others"), [(npx, NOT_OPERATORS), (binary, {"PackedBits"})])
def test_every_public_operator_is_declared(module, others):
    assert {name for name in module.__all__ if not record_of(getattr(module, name))} == others


@every_operator
def test_it_has_a_sample(record):
    assert record.function in {call.function for call in CALLS}
    if record in OPERATORS:
        assert record.name in SMALL
        assert hasattr(reference, record.name)


@every_operator
def test_it_has_a_benchmark_entry(record):
    assert label(record) in BENCHMARKED


@every_operator
def test_it_has_a_gradient_or_says_why_not(record):
    if isinstance(record.gradient, Gradient):
        assert record.gradient.of
        assert set(record.gradient.of) <= set(record.operands)
    else:
        assert isinstance(record.gradient, NoGradient)
        assert record.gradient.reason


@every_operator
def test_its_record_agrees_with_its_signature(record):
    parameters = inspect.signature(record.function).parameters
    assert record.signature.names == tuple(parameters)
    assert record.operands[0] == record.signature.names[0]
    assert ("device" in parameters) == bool(record.on_device)
    assert record.packed is None or record.packed is ffi.get_function(label(record))


@pytest.mark.filterwarnings("ignore:overflow encountered in cast")
@each_of(CALLS)
def test_describing_gives_the_calls_own_results_and_errors(call):
    record, valid = record_of(call.function), without_out(call)
    changes = [{name: spoil(valid[name])} for name in valid for spoil in SPOILERS]
    compared = 0
    for change in [{}, *changes]:
        arguments = valid | change
        operands = [storage_of(arguments[name]) for name in record.operands]
        # The rest are converted before they are described, or would take long to compute.
        if change.keys() & {"out", "device", "rng"} or not all(map(is_small_array, operands)):
            continue
        described = outcome(record.describe, arguments)
        if isinstance(described, list) and re.search(r"\d{6}", repr(change)):
            continue  # A valid call with a huge option may run for hours.
        computed = outcome(lambda given: record.function(**given), copy_operands(record, arguments))
        if computed != described:
            assert re.search(ABOUT_VALUES, str(computed)), (change, computed, described)
        compared += 1
    assert compared > 20


def is_small_array(value):
    return value is None or (type(value) is np.ndarray and max(value.shape, default=0) < VAST)


def copy_operands(record, arguments):
    given = [name for name in record.operands if arguments[name] is not None]
    return arguments | {name: map_storage(np.copy, arguments[name]) for name in given}


@each_of(PACKED)
def test_every_packed_function_can_be_described(call):
    def run(arguments):
        return call.function(**arguments)

    arguments = without_out(call)
    arrays = {name: a for name, a in arguments.items() if isinstance(a, np.ndarray)}
    described = arguments | {name: Described(a.shape, a.dtype) for name, a in arrays.items()}
    if call.name.endswith(".by_rows"):  # These ask for strides, which a description lacks.
        assert "contiguous rows" in outcome(run, described)[1]
    else:
        assert outcome(run, described) == outcome(run, arguments)


def test_describing_needs_no_memory_and_draws_nothing():
    images = Described((2**30, 3, 224, 224), "float16")
    result = npx.convolution(images, normal(8, 3, 7, 7, dtype="float16"), stride=2, pad=3)
    assert (result.shape, result.dtype) == ((2**30, 8, 112, 112), np.float16)
    rng = np.random.default_rng(0)
    npx.dropout(images, axes=(2, 3), rng=rng, training=True)
    assert rng.random() == np.random.default_rng(0).random()


@pytest.mark.parametrize("shape", [(-1,), (2**40, 2**40), (0, 2**62), (1,) * 65])
def test_a_shape_that_no_array_has_is_refused(shape):
    with pytest.raises(ValueError, match="relu: data has shape"):
        npx.relu(Described(shape, "float32"))


@each_of([call for call in BINARY if record_of(call.function)])
class TestBinary:
    """The layouts and `out` of the `npx` operators are in tests/npx."""

    @pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.__name__)
    def test_any_layout(self, call, layout):
        arguments = without_out(call)
        arrays = {n: layout(a) for n, a in arguments.items() if isinstance(a, np.ndarray)}
        got, want = call.function(**arguments | arrays), call.function(**arguments)
        for pair in zip(arrays_of(got), arrays_of(want), strict=True):
            assert_same(*pair)

    @pytest.mark.parametrize("layout", WRITABLE_LAYOUTS, ids=lambda layout: layout.__name__)
    def test_out(self, call, layout):
        want = call.function(**without_out(call))
        assert ("out" in call.arguments) == isinstance(want, np.ndarray)
        if "out" in call.arguments:
            out = layout(np.zeros_like(want))
            assert call.function(**call.arguments | {"out": out}) is out
            assert_same(np.array(out, want.dtype), want)
