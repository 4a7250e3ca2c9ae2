"""Read a user's suite: a TOML file of operators, shapes and dtypes."""

import codecs
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .._cases import format_shape
from .._catalogue import OPERATORS
from .._errors import UsageError, unknown_name
from .names import SUITE_NAMES, check_dtype, check_mode, operator_name
from .request import Request
from .shapes import parse_shapes

_LARGEST_FILE = 2**22
_ENCODINGS = (  # UTF-32's marks begin with UTF-16's.
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)
_HINTS = (
    ("```", "Remove the ``` lines around it."),
    ("[\u2018\u2019\u201c\u201d]", 'It has curly quotes; TOML needs straight ones (").'),
    ("[0-9]x[0-9]", 'A shape needs quotes, as in "64x128".'),
)
_SINGULARS = {
    "operator": "operators",
    "shape": "shapes",
    "axis": "axes",
    "dtype": "dtypes",
    "case": "cases",
}
_CASE_KEYS = ("operators", "shapes", "axes", "dtypes", "mode", "options")
_FILE_KEYS = (*_CASE_KEYS, "name", "cases")


def is_suite_file(name: str) -> bool:
    """Tell a path from a name. A file that is called `add` does not hide the operator."""
    if name in SUITE_NAMES or name in OPERATORS:
        return False
    if name.lower().endswith(".toml") or "/" in name:
        return True
    try:
        return Path(name).is_file()
    except (OSError, ValueError):
        return False


def read_suite_file(name: str) -> list[Request]:
    """Return a request for each entry. Whatever is wrong with the file, raise UsageError."""
    path = Path(name).expanduser()
    try:
        shared = _known_keys(_parse(path), _FILE_KEYS)
        suite = shared.pop("name", path.stem)
        if not isinstance(suite, str) or not suite.strip():
            raise UsageError(f"name must be some text, not {suite!r}")
        entries = _as_list(shared.pop("cases", []))
        if not entries:
            return [_read_entry(shared, suite, name)]
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from None

    requests = []
    for number, entry in enumerate(entries, 1):
        origin = f"{name}, case {number}"
        try:
            if not isinstance(entry, dict):
                raise UsageError(f"a case is a table under [[case]], not {entry!r}")
            requests.append(_read_entry(shared | _known_keys(entry, _CASE_KEYS), suite, origin))
        except UsageError as error:
            raise UsageError(f"{origin}: {error}") from None
    if "operators" in shared and all("operators" in _known_keys(e, _CASE_KEYS) for e in entries):
        raise UsageError(
            f"{name}: the operators at the top would never run, since every case names its own. "
            "Give them a [[case]]."
        )
    return requests


def _parse(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise UsageError(f"cannot read this suite file: {error.strerror}") from None
    if len(data) > _LARGEST_FILE:
        raise UsageError("this is too large to be a suite file")
    text = _decode(data)
    try:
        return tomllib.loads(text)
    except RecursionError:
        raise UsageError("not valid TOML: it is nested too deeply") from None
    except ValueError as error:
        raise UsageError(f"not valid TOML: {error}.{_hint(text)}") from None


def _hint(text: str) -> str:
    unquoted = re.sub(r"""(["']).*?\1|#.*""", "", text)
    return next((f" {hint}" for pattern, hint in _HINTS if re.search(pattern, unquoted)), "")


def _decode(data: bytes) -> str:
    """TOML is UTF-8, but editors and shells on Windows save it in other ways too."""
    encoding = next((name for marks, name in _ENCODINGS if data.startswith(marks)), "utf-8")
    if encoding == "utf-8" and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        # Only comments and the suite's name can be other than ASCII, so a wrong guess is harmless.
        text = data.decode("cp1252", errors="replace")
    text = re.sub(r"\r+\n|\r", "\n", text.replace("\ufeff", ""))
    return text.replace("\N{NO-BREAK SPACE}", " ").rstrip("\x1a")


def _known_keys(table: Mapping[str, Any], known: tuple[str, ...]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for written, value in table.items():
        key = _SINGULARS.get(written.lower(), written.lower())
        if key not in known:
            raise unknown_name("key", written, known)
        if key in values:
            raise UsageError(f"{key} is given twice, once as {written!r}")
        values[key] = value
    return values


def _read_entry(entry: Mapping[str, Any], suite: str, origin: str) -> Request:
    if "operators" not in entry:
        raise UsageError('no operator is named. Add a line such as operators = ["add", "sum"].')
    names, dtypes = (_values(entry, key, str, "names in quotes") for key in ("operators", "dtypes"))
    names = [name.strip() for name in names]
    for name in names:
        if name not in SUITE_NAMES:
            operator_name(name, or_suite=True)
    for dtype in dtypes:
        check_dtype(dtype)
    mode = entry.get("mode")
    if mode is not None:
        check_mode(str(mode))
    options = entry.get("options", {})
    if not isinstance(options, dict):
        raise UsageError(f"options must be a table, as in {{ keepdims = true }}, not {options!r}")
    axes = _values(entry, "axes", int, "integers")
    return Request(names, _read_shapes(entry), axes, dtypes, options, mode, suite, origin)


def _values(entry: Mapping[str, Any], key: str, kind: type, wanted: str) -> list[Any]:
    if key not in entry:
        return []
    values = _as_list(entry[key])
    if not values or any(type(value) is not kind for value in values):
        raise UsageError(f"{key} must be one or more {wanted}, not {entry[key]!r}")
    return values


def _read_shapes(entry: Mapping[str, Any]) -> list[str]:
    if "shapes" not in entry:
        return []
    values = _as_list(entry["shapes"])
    if len(values) > 1 and _are_sizes(values):
        one, several = format_shape(tuple(values)), [[size] for size in values]
        raise UsageError(
            f"shapes = {values} could be one shape or several. "
            f'Write "{one}" for one, or {several} for several.'
        )
    if not values:
        raise UsageError("shapes is empty. Leave it out for each operator's own sizes.")
    return [_shape_text(value) for value in values]


def _shape_text(value: Any) -> str:
    """Take `"2x3,3"`, `[2, 3]` or `[[2, 3], [3]]`."""
    parts = _as_list(value)
    if _are_sizes(parts):
        text = format_shape(tuple(parts))
    elif all(isinstance(part, list) and _are_sizes(part) for part in parts):
        text = ",".join(format_shape(tuple(part)) for part in parts)
    else:
        text = value if isinstance(value, str) else ""
    try:
        parse_shapes(text)
    except UsageError:
        raise UsageError(
            f'{value!r} is not a shape. Write positive sizes as in "64x128" or [64, 128], '
            'two operands as in "64x128,32x128", or "random".'
        ) from None
    return text


def _are_sizes(values: list[Any]) -> bool:
    return all(type(value) is int for value in values)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
