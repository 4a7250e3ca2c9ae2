"""Every operator accepts and ignores `name=`, which MXNet programs pass."""

import copy
import sys

import autograd
import dask.array as da
import numpy as np
import pytest
from bad_input.subjects import BINARY, NPX
from helpers import assert_same, normal

import opsmith
from opsmith import npx
from opsmith._core.declaration import record_of
from opsmith._core.stored import storage_of
from opsmith.autograd import npx as traced

CALLS = [call for call in (*NPX, *BINARY) if record_of(call.function)]


def first_of(results):
    return storage_of(results[0] if isinstance(results, tuple | list) else results)


@pytest.mark.parametrize("call", CALLS, ids=lambda call: call.name)
def test_it_changes_no_result(call):
    want = call.function(**copy.deepcopy(call.arguments))
    got = call.function(**{"name": "layer0"} | copy.deepcopy(call.arguments))
    assert_same(first_of(got), first_of(want))


@pytest.mark.parametrize("keyword", ["name", "".join(["na", "me"])], ids=["literal", "built"])
def test_it_may_stand_anywhere_in_a_call_that_python_binds(keyword):
    pairs = [("axis", 0), ("temperature", 2.0)]
    want = npx.softmax([[1.0, 2.0], [3.0, 5.0]], **dict(pairs))
    for at in range(3):
        options = dict([*pairs[:at], (keyword, "scores"), *pairs[at:]])
        assert_same(npx.softmax([[1.0, 2.0], [3.0, 5.0]], **options), want)


def test_the_call_enters_no_python_frame():
    x, events = normal(3), []
    sys.setprofile(lambda frame, event, arg: events.append(event))
    try:
        npx.softmax(x, name="scores", axis=0)
    finally:
        sys.setprofile(None)
    assert "call" not in events


def test_other_faults_are_still_named():
    with pytest.raises(TypeError, match=r"'dim'\. Did you mean 'axis'"):
        npx.softmax(normal(3), name="scores", dim=0)
    with pytest.raises(TypeError, match="missing 1 required positional argument: 'data'"):
        npx.softmax(name="scores")
    with pytest.raises(TypeError, match="multiple values for argument 'name'"):
        npx.relu(normal(3), None, "first", name="second")


def test_dask_arrays():
    x = normal(4, 3)
    assert_same(npx.softmax(da.from_array(x, (2, 3)), name="scores").compute(), npx.softmax(x))


def test_gradients():
    x = normal(3, dtype="float64")
    (want,) = opsmith.vjp(npx.log_softmax, x)[1](np.ones(3))
    assert_same(opsmith.vjp(npx.log_softmax, x, name="scores")[1](np.ones(3))[0], want)
    assert_same(autograd.grad(lambda v: traced.log_softmax(v, name="scores").sum())(x), want)
