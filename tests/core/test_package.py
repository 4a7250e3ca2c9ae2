"""What importing opsmith does, and what it leaves alone."""

import os

import numpy as np
import pytest
from helpers import assert_same, run_python, start_python
from samples import LARGE

import opsmith
from opsmith import npx
from opsmith._core import runtime

ISAS = ["baseline", "avx2", "avx512"]
PRINT_ISA = "import opsmith; print(opsmith.get_isa())"


def test_import_loads_only_numpy():
    code = """
        import sys
        before = set(sys.modules)
        from opsmith import npx
        loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
        print(*sorted(loaded - sys.stdlib_module_names))
    """
    assert run_python(code) == "numpy opsmith"


def test_operators_are_imported_on_first_use():
    code = """
        import sys, opsmith
        print({"opsmith.npx", "opsmith.binary"} & set(sys.modules))
        print(set(opsmith.__all__) - set(dir(opsmith)), opsmith.npx.relu([-1.0]))
        from opsmith import *
        print(binary.__name__)
    """
    assert run_python(code) == "set()\nset() [0.]\nopsmith.binary"


def test_mxnet_preamble_is_accepted():
    assert opsmith.np is np
    assert npx.set_np() is None
    assert npx.waitall() is None


def test_subnormals_survive_the_import_and_every_operator():
    for call in LARGE.values():
        call()
    assert np.finfo("float64").tiny / 2 > 0
    # Compared as bytes, since a process that flushes subnormals finds them equal to zero.
    x = np.arange(100_000, dtype="uint64").view("float64")
    assert_same((x * 1.0).view("uint64"), x.view("uint64"))
    assert_same(npx.activation(x, "relu").view("uint64"), x.view("uint64"))


def test_default_isa_is_the_best_usable():
    usable = list(opsmith.list_isas())
    # The sanitizers' and the emulator's builds have only the one that they name.
    assert "baseline" in usable or usable == [os.environ.get("OPSMITH_ISA")]
    assert run_python(PRINT_ISA) == max(usable, key=ISAS.index)


@pytest.mark.parametrize("isa", opsmith.list_isas())
def test_isa_can_be_forced(isa):
    assert run_python(PRINT_ISA, OPSMITH_ISA=isa) == isa
    runtime.set_isa(isa)
    assert opsmith.get_isa() == isa


@pytest.mark.parametrize("isa", ["mmx", *(i for i in ISAS if i not in opsmith.list_isas())])
def test_unusable_isa_fails_the_import(isa):
    process = start_python(PRINT_ISA, OPSMITH_ISA=isa)
    assert process.returncode == 1
    message = process.stderr.splitlines()[-1]
    assert all(word in message for word in ("OPSMITH_ISA", isa, *opsmith.list_isas())), message
