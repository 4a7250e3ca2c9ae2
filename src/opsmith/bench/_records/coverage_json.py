"""`coverage.json`: written whole, never over another, and checked when it is read."""

import json
import os
import tempfile
from pathlib import Path
from typing import Any

from .._errors import UsageError
from .measurements import Status

FORMAT = "opsmith-coverage"
VERSION = 1

_NAME = "coverage.json"


def require_writable(folder: Path) -> None:
    """Raise UsageError now, if `save_coverage` would raise it later."""
    if os.path.lexists(folder / _NAME):
        raise UsageError(f"{folder / _NAME} already exists. Remove it, or choose another --out.")
    try:
        nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
        tempfile.TemporaryFile(dir=nearest).close()
    except OSError as error:
        raise _unwritable(folder, error) from error


def save_coverage(document: dict[str, Any], folder: Path) -> Path:
    require_writable(folder)  # Another run may have got there since we looked.
    draft = folder / f".{_NAME}.{os.getpid()}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            draft.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")
            return draft.replace(folder / _NAME)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise _unwritable(folder, error) from error


def load_coverage(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Read `coverage.json`, or the one in a folder, or raise UsageError."""
    file = Path(path)
    try:
        if file.is_dir():
            file /= _NAME
        document: dict[str, Any] = json.loads(file.read_bytes())
        _require(isinstance(document, dict) and document.get("format") == FORMAT, "format")
        _require(type(document.get("version")) is int, "version")
        if document["version"] > VERSION:
            raise UsageError(f"{file} was written by a newer opsmith. Upgrade to read it.")
        _validate(document)
    except OSError as error:
        raise UsageError(f"cannot read {file}: {error.strerror}") from None
    except UsageError:
        raise
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{file} is damaged, or is no coverage file: {error}") from None
    return document


def _validate(document: dict[str, Any]) -> None:
    _require_fields(document, complete=bool, environment=dict, backends=list, operators=list)
    for backend in document["backends"]:
        _require_fields(backend, name=str, library=str, version=str, build=dict)
    for entry in document["operators"]:
        _require_fields(entry, operator=str, category=str, results=dict)
        for cell in entry["results"].values():
            _require_fields(cell, status=str, detail=str, flags=list)
            _require(cell["status"] in set(Status), "status")
            _require(all(isinstance(flag, str) for flag in cell["flags"]), "flags")


def _require_fields(record: Any, **types: type) -> None:
    for name, expected in types.items():
        _require(isinstance(record, dict) and isinstance(record.get(name), expected), name)


def _require(condition: bool, field: str) -> None:
    if not condition:
        raise ValueError(f"{field!r} is absent or invalid")


def _unwritable(folder: Path, error: OSError) -> UsageError:
    return UsageError(f"cannot write coverage to {folder}: {error.strerror}")
