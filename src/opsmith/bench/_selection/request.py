"""What a command line, or one entry of a suite file, asks for."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .._cases import Options


@dataclass(frozen=True)
class Request:
    names: Sequence[str]  # Of suites and operators.
    shapes: Sequence[str] = ()
    axes: Sequence[int] = ()
    dtypes: Sequence[str] = ()
    options: Options = field(default_factory=dict)
    mode: str | None = None
    suite: str | None = None  # A suite file's name for its cases.
    origin: str = ""  # Where in a file it was written, for messages.
