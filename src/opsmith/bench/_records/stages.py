"""The binary study's matrix-vector cases, arranged by size for tables and charts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from .._cases import Case
from .measurements import CaseResult

SUITE = "binary stages"


class Line(NamedTuple):
    """One figure that each size has."""

    label: str
    column: str  # In the CSV.
    operator: str
    weights: str | None = None  # The form in which `dense` gets them.
    backend: str = "opsmith"


STAGES = (
    Line("binarise", "binarize", "binary.binarize"),
    Line("pack weights", "pack_weights", "binary.pack_weights"),
    Line("pack vector", "pack_vector", "binary.pack_vector"),
    Line("XNOR", "xnor", "binary.xnor"),
    Line("popcount", "popcount", "binary.popcount"),
)
FUSED = (
    Line("fused, float weights", "fused_float", "binary.dense", "float"),
    Line("fused, packed weights", "fused_packed", "binary.dense", "packed"),
)
BLAS = Line("float32 BLAS", "blas", "binary.dense", "packed", "numpy")
LINES = (*STAGES, *FUSED, BLAS)


class Size(NamedTuple):
    outputs: int
    inputs: int


@dataclass(frozen=True)
class Grid:
    dtype: str
    device: str
    results: Mapping[Size, Mapping[tuple[str, str | None], CaseResult]]

    @property
    def inputs(self) -> list[int]:
        return sorted({size.inputs for size in self.results})

    @property
    def outputs(self) -> list[int]:
        return sorted({size.outputs for size in self.results})

    def time(self, line: Line, size: Size) -> float | None:
        result = self._result(line, size)
        return result.median_s(line.backend) if result else None

    def speedup(self, fused: Line, size: Size) -> float | None:
        """Return the time of BLAS, taken in the same rounds, over that of the fused call."""
        result = self._result(fused, size)
        return result.speedup(fused.backend, over=BLAS.backend) if result else None

    def _result(self, line: Line, size: Size) -> CaseResult | None:
        return self.results.get(size, {}).get((line.operator, line.weights))


def is_stage(case: Case) -> bool:
    return case.suite == SUITE and [len(shape) for shape in case.shapes] == [1, 2]


def find_grids(results: Iterable[CaseResult]) -> list[Grid]:
    """Return a grid for each dtype and device."""
    groups: dict[tuple[str, str], dict[Size, dict[tuple[str, str | None], CaseResult]]] = {}
    for result in results:
        if is_stage(case := result.case):
            sizes = groups.setdefault((case.dtype, case.device), {})
            weights = str(case.options["weights"]) if "weights" in case.options else None
            sizes.setdefault(Size(*case.shapes[1]), {})[case.operator, weights] = result
    return [Grid(*key, sizes) for key, sizes in groups.items()]
