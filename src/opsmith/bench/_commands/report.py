"""`opsmith report`."""

from pathlib import Path
from typing import Annotated

import typer

from .._errors import UsageError
from .._report import write_site
from .._report.extra import MissingExtraError
from .._report.runs import folder_of, load_runs
from .._report.stage_figures import write_stage_pictures


def command(
    folders: Annotated[
        list[Path],
        typer.Argument(metavar="DIR...", help="Folders that hold results.json or coverage.json."),
    ],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write index.html here. Default: the first folder."),
    ] = None,
) -> None:
    """Turn saved results into a site that opens offline."""
    try:
        path = write_site(folders, out or folder_of(folders[0]))
    except MissingExtraError as error:
        raise UsageError(str(error)) from error
    print(f"Wrote {path}")
    timings = [run.results for run in load_runs(folders) if run.results]
    for picture in write_stage_pictures(timings, path.parent):
        print(f"Wrote {picture}")
