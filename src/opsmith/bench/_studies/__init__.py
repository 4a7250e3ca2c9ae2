"""Studies: fixed comparisons with cases, columns and files of their own."""

from collections.abc import Sequence

from .argsort import ArgsortStudy
from .binary import BinaryStudy
from .cliffs import CliffsStudy
from .ffi import FfiStudy
from .study import Choice, Study

__all__ = ["STUDIES", "Choice", "Study", "find_study"]

STUDIES: dict[str, Study] = {
    study.name: study for study in (ArgsortStudy(), BinaryStudy(), CliffsStudy(), FfiStudy())
}


def find_study(names: Sequence[str]) -> Study | None:
    """A study runs alone, unless it takes operators. Beside other names, `argsort` is NumPy's."""
    for name in names:
        if name in STUDIES and STUDIES[name].takes_operators:
            return STUDIES[name]
    return STUDIES.get(names[0]) if len(set(names)) == 1 else None
