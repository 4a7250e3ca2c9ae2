"""Whatever the arguments, a function returns or raises a clean error, and changes no input."""

import copy
import importlib
import inspect
from contextlib import suppress

import numpy as np
import pytest
from bad_input import around_operators, subjects
from bad_input.attempts import find_fault
from bad_input.checks import combined_changes, single_faults
from bad_input.subjects import PACKED_NAMES, Accepted, Subject
from hypothesis import given
from hypothesis import strategies as st

from opsmith import binary, kernels

SUBJECTS = [*subjects.SUBJECTS, *around_operators.SUBJECTS]


def each_of(subjects):
    return pytest.mark.parametrize("subject", subjects, ids=lambda subject: subject.name)


def public_functions(name):
    module = pytest.importorskip(f"opsmith.{name}") if name else importlib.import_module("opsmith")
    return {
        f"{name or 'opsmith'}.{each}" for each in module.__all__ if callable(getattr(module, each))
    }


@pytest.mark.parametrize(
    "module", ["", "npx", "binary", "kernels", "ffi", "autograd", "autograd.npx"]
)
def test_every_public_function_has_a_sample(module):
    assert public_functions(module) - {subject.name for subject in SUBJECTS} == set()


def test_every_method_and_packed_function_has_a_sample():
    wanted = {f"packed.{name}" for name in PACKED_NAMES}
    for kind in (binary.PackedBits, kernels.ElementwiseKernel, kernels.ReductionKernel):
        prefix = f"{kind.__module__.split('.')[1]}.{kind.__name__}"
        methods = inspect.getmembers(kind, inspect.isroutine)
        wanted |= {f"{prefix}.{name}" for name, _ in methods if not name.startswith("_")}
    assert wanted - {subject.name for subject in SUBJECTS} == set()


@each_of(SUBJECTS)
def test_each_spoiled_argument(subject):
    with suppress(Accepted):
        subject.function(**copy.deepcopy(subject.arguments))
    assert single_faults(subject) == []


@each_of([subject for subject in SUBJECTS if len(subject.arguments) > 1])
@given(data=st.data())
def test_several_spoiled_arguments(subject, data):
    assert find_fault(subject, data.draw(combined_changes(subject))) is None


def test_bits_of_the_highest_rank_unpack():
    signs = np.int8([1, -1, -1] * 3).reshape((1,) * 31 + (9,) + (1,) * 32)
    assert np.array_equal(binary.unpack(binary.pack(signs, 31)), signs)


def write_then_refuse(out):
    out += 1
    raise ValueError("sample: too late")


@pytest.mark.parametrize(
    ("function", "fault"),
    [
        (lambda out: out.missing, "AttributeError"),
        (lambda out: float(10**400), "OverflowError"),
        (lambda out: out.reshape(7), "an unclear ValueError"),
        (write_then_refuse, "out was changed"),
    ],
)
def test_faults_are_noticed(function, fault):
    assert fault in find_fault(Subject("sample", function, {"out": np.ones(2)}, ("sample",)), {})
