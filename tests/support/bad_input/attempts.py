"""Running a spoiled call within limits, and judging how it ends."""

import dis
import faulthandler
import os
import reprlib
import resource
import signal
import sys
import warnings
from contextlib import contextmanager

import numpy as np
from bad_input.spoilers import VAST
from bad_input.subjects import Accepted

import opsmith

CLEAN_ERRORS = (TypeError, ValueError, IndexError, MemoryError)
# For a device that is absent, or whose library is.
DEVICE_ERRORS = (RuntimeError, ImportError)
WRITTEN = ("out", "y", "running_mean", "running_var")
SPARE_BYTES = 2**28


class Interrupted(BaseException):
    """Stands for Ctrl-C."""


def _interrupt(*_):
    raise Interrupted


@contextmanager
def limits():
    """Make a huge result a MemoryError, and end the process if a call ignores its interrupt."""
    with open("/proc/self/statm") as status:
        in_use = int(status.read().split()[0]) * resource.getpagesize()
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    handler = signal.signal(signal.SIGPROF, _interrupt)
    faulthandler.dump_traceback_later(300, exit=True, file=sys.__stderr__)
    if soft == resource.RLIM_INFINITY:
        resource.setrlimit(resource.RLIMIT_AS, (in_use + SPARE_BYTES, hard))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, (soft, hard))
        faulthandler.cancel_dump_traceback_later()
        signal.signal(signal.SIGPROF, handler)


def find_fault(subject, spoiled):
    """Call with some arguments replaced. Return what was wrong with the outcome, if anything."""
    arguments = {
        name: value.copy() if type(value) is np.ndarray else value
        for name, value in subject.arguments.items()
    } | spoiled
    arrays = {name: value for name, value in arguments.items() if type(value) is np.ndarray}
    before = {name: array.tobytes() for name, array in arrays.items() if array.size < VAST}
    # A valid call on a vast array may take hours, and need only answer Ctrl-C.
    may_be_long = len(before) < len(arrays)
    fault, may_change = None, WRITTEN
    try:
        signal.setitimer(signal.ITIMER_PROF, 0.02 if may_be_long else 30)
        try:
            subject.function(**arguments)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
    except Interrupted:
        fault = None if may_be_long else "it hangs"
    except Accepted:
        pass
    except Exception as error:
        fault = _judge(error, subject.labels, "device" in spoiled)
        # A pullback's refusal comes after a forward pass that has moved the statistics.
        may_change = WRITTEN if "grad" in spoiled and "argnums" in arguments else ()
    for name, content in before.items():
        if name not in may_change and arrays[name].tobytes() != content:
            fault = f"{name} was changed"
    if fault:
        changes = ", ".join(f"{name}={_describe(value)}" for name, value in spoiled.items())
        return f"{subject.name}({changes}): {fault}"
    return None


def _judge(error, labels, is_on_device):
    if not isinstance(error, CLEAN_ERRORS + DEVICE_ERRORS * is_on_device):
        return f"{type(error).__name__}: {error!s:.200}"
    # NumPy's own, which gives the size and the shape of an array that Python code asked for.
    if isinstance(error, MemoryError) and hasattr(error, "shape"):
        return None
    if any(label in str(error) for label in labels) if labels else _is_deliberate(error):
        return None
    return f"an unclear {type(error).__name__}: {error!s:.200}"


def _is_deliberate(error):
    last = error.__traceback__
    while last.tb_next:
        last = last.tb_next
    code = last.tb_frame.f_code
    is_ours = code.co_filename.startswith(os.path.dirname(opsmith.__file__))
    return is_ours and dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"


def _describe(value):
    if isinstance(value, np.ndarray):
        first = value[(0,) * value.ndim] if value.size else ""
        return f"<{type(value).__name__} {value.dtype} {value.shape} {first}>"
    return reprlib.repr(value)
