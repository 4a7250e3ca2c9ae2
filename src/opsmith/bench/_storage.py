"""Write `results.json` and `results.csv`.

Both formats are public. Keys and columns may be added; a change to an existing one needs a new
FORMAT_VERSION.
"""

import csv
import io
import json
import os
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ._errors import UsageError
from ._results import CaseResult, Results

FORMAT = "opsmith-bench"
FORMAT_VERSION = 1

_CSV_COLUMNS = (
    *("suite", "operator", "shape", "axis", "options", "dtype", "mode", "device"),
    *("backend", "threads", "status", "median_s", "first_call_s", "speedup", "baseline", "detail"),
)


class ResultsFolder:
    """A folder that this run may write to. Problems with it show before anything is measured."""

    def __init__(self, folder: Path) -> None:
        self.json_path = folder / "results.json"
        self.csv_path = folder / "results.csv"
        self._folder = folder
        self._is_ours = False
        try:
            self._refuse_existing()
            nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise self._unwritable(error) from error

    def save(self, results: Results) -> None:
        """Write both files, replacing only what this run wrote earlier."""
        if not self._is_ours:
            self._refuse_existing()  # Another run may have got there since we looked.
            self._is_ours = True
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            _write_atomically(self.json_path, json.dumps(_to_document(results), indent=1) + "\n")
            _write_atomically(self.csv_path, _to_csv(results))
        except OSError as error:
            raise self._unwritable(error) from error

    def _refuse_existing(self) -> None:
        for path in (self.json_path, self.csv_path):
            if os.path.lexists(path):
                raise UsageError(f"{path} already exists. Remove it, or choose another --out.")

    def _unwritable(self, error: OSError) -> UsageError:
        return UsageError(f"cannot write results to {self._folder}: {error.strerror}")


def _write_atomically(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _to_document(results: Results) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "version": FORMAT_VERSION,
        "started": results.started,
        "complete": results.complete,
        "info": results.info,
        "environment": results.environment,
        "settings": asdict(results.settings),
        "backends": [{"name": name, **facts} for name, facts in results.backends.items()],
        "cases": [_case_document(result) for result in results.cases],
    }


def _case_document(result: CaseResult) -> dict[str, Any]:
    case = result.case
    return {
        "key": case.key,
        "suite": case.suite,
        "operator": case.operator,
        "shapes": case.shapes,
        "options": dict(case.options),
        "dtype": case.dtype,
        "mode": case.mode,
        "device": case.device,
        "yardstick": case.is_yardstick,
        "baseline": result.baseline,
        "measurements": [
            {
                "backend": name,
                "median_s": measurement.median_s,
                "speedup": result.speedup(name, result.baseline),
                **asdict(measurement),
            }
            for name, measurement in result.measurements.items()
        ],
    }


def _to_csv(results: Results) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, _CSV_COLUMNS, lineterminator="\n")
    writer.writeheader()
    for result in results.cases:
        writer.writerows(_csv_rows(result, results.settings.threads))
    return text.getvalue()


def _csv_rows(result: CaseResult, threads: int) -> Iterator[dict[str, Any]]:
    case = result.case
    for name, measurement in result.measurements.items():
        yield {
            "suite": case.suite,
            "operator": case.operator,
            "shape": case.shape_text,
            "axis": case.options.get("axis"),
            "options": case.options_text,
            "dtype": case.dtype,
            "mode": case.mode,
            "device": case.device,
            "backend": name,
            "threads": threads,
            "status": measurement.status,
            "median_s": measurement.median_s,
            "first_call_s": measurement.first_call_s,
            "speedup": result.speedup(name, result.baseline),
            "baseline": result.baseline,
            "detail": _as_plain_text(measurement.detail),
        }


def _as_plain_text(text: str) -> str:
    """Keep a spreadsheet from reading a library's message as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text
