"""The thread count and the instruction set."""

from opsmith._native import functions

_ISAS = ("baseline", "avx2", "avx512")  # Slowest first.
MAX_THREADS = 1024

set_isa = functions["runtime.set_isa"]


def set_num_threads(n: int) -> None:
    """Let each large call use up to `n` threads, from 1 to 1024. Results do not depend on it."""
    functions["runtime.set_num_threads"](n)


def get_num_threads() -> int:
    """Return the most threads that a call may use.

    The default is `OPSMITH_NUM_THREADS`, then `OMP_NUM_THREADS`, then the number of CPUs that
    the affinity mask and the cgroup quota allow.
    """
    return int(functions["runtime.get_num_threads"]())


def get_isa() -> str:
    """Return the instruction set in use: the best that this CPU has, or `OPSMITH_ISA`."""
    return str(functions["runtime.get_isa"]())


def list_isas() -> list[str]:
    """Return the instruction sets that this CPU can run, slowest first."""
    return list(filter(functions["runtime.supports_isa"], _ISAS))
