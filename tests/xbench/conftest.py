import os
import random
import textwrap

import pytest

from opsmith.xbench import utils


@pytest.fixture(autouse=True)
def _repeatable(monkeypatch):
    monkeypatch.delenv("OPSMITH_BACKENDS", raising=False)
    random.seed(0)


@pytest.fixture(autouse=True, scope="module")
def _no_workers_left():
    yield
    utils.close_workers()


@pytest.fixture
def only_numpy(monkeypatch):
    """Make NumPy the one installed backend, whatever this machine has."""
    for module in ("opsmith.bench._running.backends", "opsmith.xbench._backends"):
        monkeypatch.setattr(f"{module}.is_installed", lambda library: library == "numpy")


@pytest.fixture
def faulty_backend(tmp_path, monkeypatch):
    """A NumPy-like module with a wrong exp, a fatal sin, a slow negative and no cos."""
    source = """
        import os, time, numpy

        def exp(x): return numpy.exp(x) + 1
        def sin(x): os._exit(3)
        def negative(x):
            time.sleep(0.005)
            return -x
        def __getattr__(name):
            if name == "cos" or name.startswith("__"):
                raise AttributeError(name)
            return getattr(numpy, name)
    """
    (tmp_path / "faulty.py").write_text(textwrap.dedent(source))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.syspath_prepend(tmp_path)
    yield "faulty"
    utils.close_workers()
