"""From what was asked for, on a command line or in a suite file, to the cases to run."""

from .case_builder import require_memory
from .choosing import Selection, coverage_cases, make_case, select
from .names import DTYPES, SUITE_NAMES

__all__ = [
    "DTYPES",
    "SUITE_NAMES",
    "Selection",
    "coverage_cases",
    "make_case",
    "require_memory",
    "select",
]
