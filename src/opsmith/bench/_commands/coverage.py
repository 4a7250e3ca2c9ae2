"""`opsmith coverage`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from .._errors import UsageError
from .._records.coverage_json import require_writable, save_coverage
from .._records.measurements import Settings, Status
from .._report import is_available, write_site
from .._running.backends import choose_backends
from .._running.coverage import measure_coverage
from .._selection import coverage_cases
from .._terminal.coverage import print_coverage
from . import EXIT_FAILED, EXIT_INTERRUPTED, Timeout, plain_console


def command(
    names: Annotated[
        list[str] | None,
        typer.Argument(metavar="[OPERATOR]...", help="Operators or categories. Default: all."),
    ] = None,
    backend: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[=PYTHON]...",
            help="A library or a module's name, and optionally the interpreter that has it. "
            "Default: every available one.",
        ),
    ] = None,
    timeout: Timeout = Settings.timeout_s,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save coverage.json here.")
    ] = None,
) -> None:
    """Count the operators that each library has, runs, and answers as NumPy does."""
    cases = coverage_cases(names or ())
    backends = choose_backends(backend or ())
    if out:
        require_writable(out)
    stderr = plain_console(stderr=True)
    document = measure_coverage(cases, backends, console=stderr, timeout_s=timeout)
    checked = sum(bool(entry["results"]) for entry in document["operators"])
    if checked:
        try:
            print_coverage(plain_console(), document)
        finally:  # A closed pipe must not cost the results.
            if out:
                stderr.print(f"Saved {save_coverage(document, out)}", soft_wrap=True)
        if out:
            _write_report(out, stderr)
    if not document["complete"]:
        stderr.print(f"Interrupted after {checked} of {len(cases)} operators.")
        raise typer.Exit(EXIT_INTERRUPTED)
    if _opsmith_failed(document):
        raise typer.Exit(EXIT_FAILED)


def _write_report(folder: Path, console: Console) -> None:
    if is_available():
        try:
            console.print(f"Wrote {write_site([folder], folder)}", soft_wrap=True)
        except UsageError as error:  # The coverage is safe, so the command has not failed.
            console.print(f"No report: {error}", soft_wrap=True)


def _opsmith_failed(document: dict[str, Any]) -> bool:
    ours = [backend["name"] for backend in document["backends"] if backend["library"] == "opsmith"]
    cells = (entry["results"][name] for entry in document["operators"] for name in ours)
    return any(Status(cell["status"]).is_fault for cell in cells)
