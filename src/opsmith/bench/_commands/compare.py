"""`opsmith compare`."""

from pathlib import Path
from typing import Annotated

import typer

from .._records.comparison import compare
from .._records.folder import load_record
from .._terminal.comparison import print_comparison
from .._terminal.results import printable
from . import EXIT_FAILED, plain_console


def command(
    old: Annotated[
        Path, typer.Argument(metavar="OLD", help="The earlier run's folder, or its results.json.")
    ],
    new: Annotated[Path, typer.Argument(metavar="NEW", help="The later run's.")],
) -> None:
    """Find what got slower between two saved runs. Exit with 1 on a confirmed regression."""
    before, after = load_record(old), load_record(new)
    comparison = compare(before, after)
    warnings = [f"the environments differ: {each}" for each in comparison.differences]
    runs = ((old, before), (new, after))
    warnings += [f"{path} holds an unfinished run" for path, run in runs if not run.complete]
    stderr = plain_console(stderr=True)
    for warning in warnings:
        stderr.print(f"Warning: {printable(warning)}", style="yellow", soft_wrap=True)
    print_comparison(plain_console(), comparison)
    if comparison.regressions:
        raise typer.Exit(EXIT_FAILED)
