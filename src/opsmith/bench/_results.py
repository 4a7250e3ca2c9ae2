"""`Results`: a run's record, with the ways to show and save it."""

from os import PathLike
from pathlib import Path
from typing import Any

from ._records.folder import ResultsFolder, load_record, result_rows
from ._records.measurements import CaseResult, Measurement, Round, RunRecord, Settings, Status
from ._report.figures import plot
from ._report.frames import to_dataframe
from ._terminal.results import format_results

# Pickles written by version 0.1.0 look for every one of these classes here.
__all__ = ["CaseResult", "Measurement", "Results", "Round", "Settings", "Status", "load"]


class Results(RunRecord):
    """A whole run. Printing it gives the table that `opsmith bench` shows."""

    def __repr__(self) -> str:
        return format_results(self)

    def rows(self) -> list[dict[str, Any]]:
        """Return the rows of `results.csv`: a dict for each case and backend."""
        return result_rows(self)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write `results.json` and `results.csv` to a folder that holds neither."""
        ResultsFolder(folder).save(self)

    def to_dataframe(self) -> Any:
        """Return the rows as a pandas DataFrame."""
        return to_dataframe(self)

    def plot(self, operator: str | None = None, path: str | PathLike[str] | None = None) -> Any:
        """Return a Matplotlib figure of one operator or of all, and save it if given a path."""
        return plot(self, operator, None if path is None else Path(path))


def load(path: str | PathLike[str]) -> Results:
    """Read saved results, from a folder or from its `results.json`.

    Raises `UsageError`, which is a `ValueError`, if the file is absent, damaged or too new.
    """
    return Results(**vars(load_record(path)))
