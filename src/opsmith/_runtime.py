"""The thread count and the instruction set, and their defaults from the environment."""

import os

from opsmith._cpus import usable_cpus
from opsmith.ffi import get_function

_ISAS = ("baseline", "avx2", "avx512")  # Slowest first.
_MAX_THREADS = 1024

set_isa = get_function("runtime.set_isa")


def set_num_threads(n: int) -> None:
    """Let each large call use up to `n` threads, from 1 to 1024. Results do not depend on it."""
    get_function("runtime.set_num_threads")(n)


def get_num_threads() -> int:
    """Return the most threads that a call may use.

    The default is `OPSMITH_NUM_THREADS`, then `OMP_NUM_THREADS`, then the number of CPUs that
    the affinity mask and the cgroup quota allow.
    """
    return int(get_function("runtime.get_num_threads")())


def get_isa() -> str:
    """Return the instruction set in use: the best that this CPU has, or `OPSMITH_ISA`."""
    return str(get_function("runtime.get_isa")())


def list_isas() -> list[str]:
    """Return the instruction sets that this CPU can run, slowest first."""
    return list(filter(get_function("runtime.supports_isa"), _ISAS))


def _default_isa() -> str:
    usable = list_isas()
    name = os.environ.get("OPSMITH_ISA", "").strip().lower() or usable[-1]
    if name not in usable:
        raise ValueError(f"OPSMITH_ISA is {name!r}, but this CPU can run only {', '.join(usable)}")
    return name


def _default_threads() -> int:
    if own := os.environ.get("OPSMITH_NUM_THREADS", "").strip():
        if not (own.isdecimal() and 1 <= int(own) <= _MAX_THREADS):
            raise ValueError(
                f"OPSMITH_NUM_THREADS must be an integer from 1 to {_MAX_THREADS}, got {own!r}"
            )
        return int(own)
    # OpenMP takes a count per nesting level. The variable is not ours, so a bad one is ignored.
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    requested = int(outermost) if outermost.isdecimal() else 0
    return min(requested or usable_cpus(), _MAX_THREADS)


set_isa(_default_isa())
set_num_threads(_default_threads())
