"""Where a model's time goes: the rows of `session.profile`, as results keep them."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from .._cases import Shape


@dataclass(frozen=True)
class Step:
    """As `opsmith.onnx.ProfileRow`, which cannot be imported without the `onnx` extra."""

    step: str
    op: str
    nodes: tuple[str, ...]
    method: str
    layout: str
    shape: Shape | None
    calls: int
    seconds: float
    fell_back: bool

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "Step":
        shape = None if fields["shape"] is None else tuple(fields["shape"])
        return replace(cls(**fields), nodes=tuple(fields["nodes"]), shape=shape)

    @property
    def shape_text(self) -> str:
        return "" if self.shape is None else "x".join(map(str, self.shape)) or "scalar"

    @property
    def method_text(self) -> str:
        return "fell back" if self.fell_back else self.method


class Total(NamedTuple):
    op: str
    steps: int
    seconds: float
    share: float


def totals_by_kind(steps: Iterable[Step]) -> list[Total]:
    """Slowest first. No step's time includes another's, so the shares add up to 1."""
    times = defaultdict(list)
    for step in steps:
        times[step.op].append(step.seconds)
    whole = sum(map(sum, times.values())) or 1.0
    totals = [Total(op, len(each), sum(each), sum(each) / whole) for op, each in times.items()]
    return sorted(totals, key=lambda total: -total.seconds)
