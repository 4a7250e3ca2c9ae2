from pathlib import Path

import pytest
from building import build_library

import opsmith
from opsmith import ffi
from opsmith.bench._worker.adapters.for_opsmith.c_interface import Library


@pytest.fixture(scope="session")
def library_path(tmp_path_factory):
    source = Path(__file__).with_name("operators.cpp")
    return build_library(source, tmp_path_factory.mktemp("operators"))


@pytest.fixture(scope="session")
def operators(library_path):
    """The functions of operators.cpp, by their last names."""
    loaded = ffi.load_library(library_path)
    return {name.removeprefix("test."): function for name, function in loaded.items()}


@pytest.fixture(scope="session")
def call():
    """Calls a function by name through the C interface."""
    library = Library(opsmith.get_library())
    return lambda name, *arguments: library.call(library.find(name), *arguments)
