"""A Weight's pickle holds its stored bytes, and nothing that depends on the CPU."""

import pickle
import sys

import numpy as np
import pytest
from helpers import assert_same, normal
from weights import FORMATS, dtype_named, every_layer

import opsmith
from opsmith import npx, prepare
from opsmith._core import runtime

WEIGHT = prepare(np.float32([[1, -2, 0.5]]), "bfloat16")
LOAD, STATE = WEIGHT.__reduce__()


def assert_alike(got, want):
    assert (got.shape, got.dtype, got.format) == (want.shape, want.dtype, want.format)
    assert np.asarray(got).tobytes() == np.asarray(want).tobytes()


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("shape", [(21, 70), (0, 5), (5, 0)])
def test_every_format(name, shape):
    weight = prepare(normal(*shape), name)
    for protocol in range(pickle.HIGHEST_PROTOCOL + 1):
        assert_alike(pickle.loads(pickle.dumps(weight, protocol)), weight)


@pytest.mark.parametrize("source", ["float16", "bfloat16", "int8"])
@pytest.mark.parametrize("shape", [(), (2, 3), (1,) * 64])
def test_an_arrays_own_dtype(source, shape):
    weight = prepare(np.full(shape, 3, dtype_named(source)))
    assert_alike(pickle.loads(pickle.dumps(weight)), weight)


@pytest.mark.parametrize("name", FORMATS)
def test_it_is_the_same_on_every_instruction_set_and_after_use(name):
    pickles = set()
    for isa in opsmith.list_isas():
        runtime.set_isa(isa)
        weight = prepare(normal(53, 100), name)
        pickles.add(pickle.dumps(weight))
        for rows in (1, 40):
            npx.fully_connected(normal(rows, 100), weight)
            pickles.add(pickle.dumps(weight))
    assert len(pickles) == 1


@every_layer
def test_a_used_weight_gives_the_same_results(op, data, weight):
    weight = prepare(weight)
    before, want = pickle.dumps(weight), op(data, weight)
    assert pickle.dumps(weight) == before
    assert_same(op(data, pickle.loads(before)), want)


def test_version_1_still_loads():
    recorded = (
        b"copsmith._core.weights\n_unpickle\n(I1\n(I1\nI3\ntVfloat32\nVbfloat16\n"
        b"C\x06\x80\x3f\x00\xc0\x00\x3ftR."
    )
    assert_alike(pickle.loads(recorded), WEIGHT)


def test_a_truncated_file():
    whole = pickle.dumps(WEIGHT)
    for length in range(len(whole)):
        with pytest.raises((pickle.UnpicklingError, EOFError), match=r"truncated|out of input"):
            pickle.loads(whole[:length])


def test_a_newer_version():
    with pytest.raises(ValueError, match=r"Weight: .* version 2, .* upgrade opsmith"):
        LOAD(2, "whatever it holds")


@pytest.mark.parametrize(
    ("at", "value", "reason"),
    [
        (0, 0, "a version"),
        (1, (1, 4), r"\(1, 4\) takes 8 bytes in bfloat16, but there are 6"),
        (1, (-1, -3), "shape"),
        (1, (1.0, 3.0), "shape"),
        (1, (2**62, 4), "shape"),
        (1, (2**70,), "large"),
        (1, (3,) + (1,) * 64, "shape"),
        (2, "float16", "cannot have the dtype float16"),
        (2, "nonsense", "dtype"),
        (3, "float32", "takes 12 bytes"),
        (3, "float8", "format must be one of"),
        (4, STATE[4][:-1], "there are 5"),
        (4, STATE[4] * 2, "there are 12"),
        (4, None, "bytes"),
    ],
)
def test_an_inconsistent_state(at, value, reason):
    with pytest.raises(ValueError, match=f"Weight: this pickle is truncated or damaged.*{reason}"):
        LOAD(*STATE[:at], value, *STATE[at + 1 :])


@pytest.mark.parametrize("count", range(len(STATE)))
def test_a_short_state(count):
    with pytest.raises(ValueError, match="truncated"):
        LOAD(*STATE[:count])


def test_an_array_of_bfloat16_needs_its_package(monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with pytest.raises(ImportError, match=r"Weight: .*pip install ml_dtypes"):
        LOAD(*STATE[:2], "bfloat16", *STATE[3:])
