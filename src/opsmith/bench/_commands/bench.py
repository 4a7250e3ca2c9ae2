"""`opsmith bench`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from opsmith._core.runtime import MAX_THREADS

from .. import _report
from .._checking.models import HALF_TOLERANCE, TOLERANCE
from .._errors import UsageError
from .._records.folder import ResultsFolder
from .._records.measurements import RunRecord, Settings
from .._report.stage_figures import write_stage_pictures
from .._running.backends import choose_backends
from .._running.devices import resolve_device
from .._running.engine import catalogue_workload
from .._running.runner import choose_settings, run_cases, runnable_cases
from .._selection import DTYPES, SUITE_NAMES, select
from .._selection.model_inputs import is_model
from .._studies import STUDIES, Choice, Study, find_study
from .._studies.model import ModelStudy
from .._terminal.results import print_cases, print_results, printable
from . import EXIT_FAILED, EXIT_INTERRUPTED, Inputs, Timeout, plain_console

_MOST_SKIPS_SHOWN = 12
_MAX_CALLS = 10**6


class _Mode(StrEnum):
    FORWARD = "forward"
    BACKWARD = "backward"


def command(
    context: typer.Context,
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="SUITE|OPERATOR|FILE",
            help=f"Suites ({', '.join(SUITE_NAMES)}), operators (add, linalg.svd, softmax; see "
            "`all --list`) or TOML suite files; or, alone, a MODEL.onnx or a study "
            f"({', '.join(STUDIES)}); operators may follow cliffs. Default: a quick selection.",
        ),
    ] = None,
    backend: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[=PYTHON]...",
            help="A library (numpy, opsmith, torch, jax...) or any NumPy-like module, and "
            "optionally the interpreter that has it. Default: every available one.",
        ),
    ] = None,
    shape: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SHAPE[,SHAPE]...",
            help="Shapes to use in place of the suites', as in 64x128 or 64x128,128x32; "
            "or random[:COUNT[:SEED]]. For a model's input, NAME=1x3x224x224.",
        ),
    ] = None,
    axis: Annotated[
        list[int] | None, typer.Option(metavar="N...", help="Axes, for operators that take one.")
    ] = None,
    dtype: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME...", help=f"{', '.join(DTYPES)}. Default: float32."),
    ] = None,
    mode: Annotated[
        _Mode,
        typer.Option(
            help="backward times the call and its gradient. Without it, cliffs runs both."
        ),
    ] = _Mode.FORWARD,
    device: Annotated[
        str, typer.Option(metavar="cpu|opencl|cuda|gpu", help="Where to run.")
    ] = "cpu",
    include_transfer: Annotated[
        bool, typer.Option("--include-transfer", help="Time the copies to and from the device too.")
    ] = False,
    threads: Annotated[
        int, typer.Option(metavar="N", min=1, max=MAX_THREADS, help="Threads for each backend.")
    ] = Settings.threads,
    max_elements: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Skip cases with a larger array.")
    ] = None,
    warmup: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            max=_MAX_CALLS,
            help=f"Untimed calls after the first. Default: {Settings.warmup}, or a study's own.",
        ),
    ] = None,
    runs: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=_MAX_CALLS,
            help=f"Samples for each case and backend. Default: {Settings.runs}, "
            "or fewer for slow calls.",
        ),
    ] = None,
    timeout: Timeout = Settings.timeout_s,
    info: Annotated[
        str, typer.Option(metavar="TEXT", help="A note to keep with the results.")
    ] = "",
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Save results.json, results.csv and index.html here."),
    ] = None,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the run that is saved in --out.")
    ] = False,
    list_only: Annotated[
        bool, typer.Option("--list", help="List the selected cases, and run nothing.")
    ] = False,
    inputs: Inputs = None,
    tolerance: Annotated[
        float | None,
        typer.Option(
            metavar="ERROR",
            help=f"The relative RMS error allowed in a model's outputs. Default: {TOLERANCE}, or "
            f"{HALF_TOLERANCE} for float16. A quantised model may need 0.1 and more.",
        ),
    ] = None,
) -> None:
    """Check and time operators, or an ONNX model, across libraries."""
    stdout, stderr = plain_console(), plain_console(stderr=True)
    if resume and out is None:
        raise UsageError("--resume needs --out DIR, the folder of the run to go on with")
    device = resolve_device(device)
    study = _find_model(names or [], inputs, tolerance, timeout) or find_study(names or ())
    varied: dict[str, Any] = {"shapes": shape or (), "axes": axis or (), "dtypes": dtype or ()}
    varied |= {"max_elements": max_elements, "device": device}
    if getattr(context.get_parameter_source("mode"), "name", "") != "DEFAULT":
        varied["mode"] = mode.value
    if study:
        operators = [name for name in names or () if name != study.name]
        selection = study.select(Choice(**varied, operators=operators))
        backends = study.choose_backends(backend or (), device)
    else:
        selection = select(names or (), **varied)
        categories = {case.category for case in selection.cases}
        backends = choose_backends(backend or (), device, categories)
    shown = selection.skipped if list_only else selection.skipped[:_MOST_SKIPS_SHOWN]
    for reason in shown:
        stderr.print(f"Skipped {printable(reason)}", soft_wrap=True)
    if more := len(selection.skipped) - len(shown):
        stderr.print(f"Skipped {more} more; --list shows them all.")
    if list_only:
        print_cases(stdout, selection.cases)
        return

    cases = runnable_cases(selection.cases, backends)
    settings = choose_settings(
        threads=threads,
        warmup=(study or Settings).warmup if warmup is None else warmup,
        runs=runs,
        timeout_s=timeout,
        include_transfer=include_transfer,
    )
    folder = ResultsFolder(out, resume=resume) if out else None
    if folder and folder.earlier:
        stderr.print(f"Resuming: {len(folder.earlier.cases)} of {len(cases)} cases are saved.")
    if study:
        settings = study.hasten(settings)
        study.require_memory(cases, len(backends))
        if folder and not folder.earlier:
            study.refuse_others(folder.path)
    source = study.workload if study else catalogue_workload
    results = run_cases(
        cases, backends, settings, console=stderr, info=info, folder=folder, source=source
    )
    if results.cases:
        _deliver(results, study, folder, stdout, stderr)
    if not results.complete:
        advice = " Add --resume to go on." if folder and results.cases else ""
        lack = ", which may lack samples" if results.settings.passes > 1 else ""
        stderr.print(f"Interrupted after {len(results.cases)} of {len(cases)} cases{lack}.{advice}")
    if results.opsmith_failed:
        raise typer.Exit(EXIT_FAILED)
    if not results.complete:
        raise typer.Exit(EXIT_INTERRUPTED)


def _find_model(
    names: list[str], inputs: Path | None, tolerance: float | None, timeout_s: float
) -> Study | None:
    if not any(map(is_model, names)):
        if inputs is not None or tolerance is not None:
            raise UsageError("--inputs and --tolerance are for a model: opsmith bench MODEL.onnx")
        return None
    if len(names) > 1:
        raise UsageError(f"a model runs alone, but {', '.join(map(repr, names))} were named")
    return ModelStudy(Path(names[0]), inputs, tolerance, timeout_s)


def _deliver(
    results: RunRecord,
    study: Study | None,
    folder: ResultsFolder | None,
    stdout: Console,
    stderr: Console,
) -> None:
    """Save first, so that a closed pipe costs no results, but print even if the disk is full."""
    saved = []
    try:
        if folder:
            folder.save(results)
            own = study.write_files(results, folder.path) if study else []
            report = _write_report(results, folder.path, stderr)
            saved = [folder.json_path, folder.csv_path, *own, *report]
    finally:
        (study.print_results if study else print_results)(stdout, results)
    if folder:
        names = ", ".join(path.name for path in saved)
        stderr.print(f"Saved in {folder.path}: {names}", soft_wrap=True)


def _write_report(results: RunRecord, path: Path, stderr: Console) -> list[Path]:
    if not _report.is_available():
        return []
    written = []
    try:
        written.append(_report.write_site([path], path))
        written += write_stage_pictures([results], path)
    except UsageError as error:
        lack = "the report lacks pictures" if written else "no report was written"
        stderr.print(f"Warning: {lack}: {error}", soft_wrap=True)
    return written
