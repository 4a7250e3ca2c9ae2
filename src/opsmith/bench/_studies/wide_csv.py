"""A CSV with a row for each case and a column for each backend."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from .._errors import UsageError
from .._report.site import write_atomically
from .._results import CaseResult, Results, Status


def write_wide_csv(results: Results, path: Path, options: Sequence[str]) -> Path:
    """Give each backend's median and, if NumPy ran, NumPy's over it. `options` get columns too."""
    timed = list(results.backends)
    compared = [name for name in timed if name != "numpy"] if "numpy" in timed else []
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(
        [
            *("shape", *options, "dtype"),
            *(f"{name}_s" for name in timed),
            *(f"numpy_over_{name}" for name in compared),
            "untimed",
        ]
    )
    for result in results.cases:
        case = result.case
        writer.writerow(
            [
                *(case.shape_text, *map(case.options.get, options), case.dtype),
                *map(result.median_s, timed),
                *(result.speedup(name, over="numpy") for name in compared),
                _untimed(result),
            ]
        )
    try:
        write_atomically(path, text.getvalue().encode())
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    return path


def _untimed(result: CaseResult) -> str:
    statuses = {name: measurement.status for name, measurement in result.measurements.items()}
    return " ".join(f"{name}:{each}" for name, each in statuses.items() if each is not Status.OK)
