"""The `opsmith` command."""

import io
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

import opsmith
from opsmith.bench._backends import choose_backends
from opsmith.bench._environment import describe_installation
from opsmith.bench._errors import UsageError
from opsmith.bench._results import Results, Settings
from opsmith.bench._runner import run_cases
from opsmith.bench._selection import DTYPES, OPERATOR_NAMES, SUITE_NAMES, select
from opsmith.bench._storage import ResultsFolder
from opsmith.bench._table import print_cases, print_results

__all__ = ["main"]

_EXIT_OPSMITH_FAILED = 1
_EXIT_USAGE = 2
_EXIT_INTERRUPTED = 130
_MAX_THREADS = 1024
_LIST_FLAGS = ("--backend", "--shape", "--axis", "--dtype")

_app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def main(argv: Sequence[str] | None = None) -> None:
    """Run the command line, and exit with its status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # `--info` may not fit its encoding.
    try:
        _app(_repeat_list_flags(sys.argv[1:] if argv is None else argv), prog_name="opsmith")
    except UsageError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(_EXIT_USAGE)


def _repeat_list_flags(words: Sequence[str]) -> list[str]:
    """Turn `--axis 0 1` into `--axis 0 --axis 1`, the only form that Typer parses."""
    result: list[str] = []
    flag = None
    for word in words:
        if re.match(r"-\D", word) or word in SUITE_NAMES + OPERATOR_NAMES:
            flag = word if word in _LIST_FLAGS else None
        elif flag and result[-1] != flag:
            result.append(flag)
        result.append(word)
    return result


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"opsmith {opsmith.__version__}")
        raise typer.Exit


@_app.callback()
def _root(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Fast neural-network operators for NumPy arrays, and a benchmark that checks them."""


@_app.command("info")
def _info() -> None:
    """Show the version, instruction set, threads and peers."""
    for heading, text in describe_installation().items():
        print(f"{heading:<10}{text}")


@_app.command("bench")
def _bench(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SUITE|OPERATOR",
            help=f"Suites: {', '.join(SUITE_NAMES)}. Operators: {', '.join(OPERATOR_NAMES)}. "
            "Default: a quick selection.",
        ),
    ] = None,
    backend: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[=PYTHON]...",
            help="opsmith, numpy, torch, onnxruntime or a module's name, and optionally the "
            "interpreter that has it. Default: every available one.",
        ),
    ] = None,
    shape: Annotated[
        list[str] | None,
        typer.Option(
            metavar="DATA[,WEIGHT]...",
            help="Shapes to use in place of the suites', as in 64x128 or 64x128,32x128.",
        ),
    ] = None,
    axis: Annotated[
        list[int] | None, typer.Option(metavar="N...", help="Axes, for operators that take one.")
    ] = None,
    dtype: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME...", help=f"{', '.join(DTYPES)}. Default: float32."),
    ] = None,
    threads: Annotated[
        int, typer.Option(metavar="N", min=1, max=_MAX_THREADS, help="Threads for each backend.")
    ] = Settings.threads,
    max_elements: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Skip cases with a larger input.")
    ] = None,
    warmup: Annotated[
        int, typer.Option(metavar="N", min=0, help="Untimed calls after the first.")
    ] = Settings.warmup,
    runs: Annotated[
        int, typer.Option(metavar="N", min=1, help="Samples for each case and backend.")
    ] = Settings.runs,
    info: Annotated[
        str, typer.Option(metavar="TEXT", help="A note to keep with the results.")
    ] = "",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Save results.json and results.csv here.")
    ] = None,
    list_only: Annotated[
        bool, typer.Option("--list", help="List the selected cases, and run nothing.")
    ] = False,
) -> None:
    """Check and time operators beside other libraries."""
    stdout, stderr = (
        Console(stderr=is_stderr, markup=False, emoji=False, highlight=False)
        for is_stderr in (False, True)
    )
    selection = select(
        names or (),
        shapes=shape or (),
        axes=axis or (),
        dtypes=dtype or (),
        max_elements=max_elements,
    )
    backends = choose_backends(backend or ())
    for reason in selection.skipped:
        stderr.print(f"Skipped {reason}", soft_wrap=True)
    if list_only:
        print_cases(stdout, selection.cases)
        return

    folder = ResultsFolder(out) if out else None
    settings = Settings(threads=threads, warmup=warmup, runs=runs)
    results = run_cases(
        selection.cases, backends, settings, console=stderr, info=info, folder=folder
    )
    if results.cases:
        try:
            print_results(stdout, results)
        finally:  # A closed pipe must not cost the results.
            if folder:
                folder.save(results)
                stderr.print(f"Saved {folder.json_path} and {folder.csv_path}", soft_wrap=True)
    if not results.complete:
        stderr.print(f"Interrupted after {len(results.cases)} of {len(selection.cases)} cases.")
    raise typer.Exit(_exit_code(results))


def _exit_code(results: Results) -> int:
    if results.opsmith_failed:
        return _EXIT_OPSMITH_FAILED
    return 0 if results.complete else _EXIT_INTERRUPTED
