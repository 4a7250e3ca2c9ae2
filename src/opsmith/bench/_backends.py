"""Which libraries to run, and under which interpreters."""

import os
import shutil
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.util import find_spec

from ._errors import UsageError, unknown_name
from ._worker.adapters import REQUIREMENTS

INSTALL_PEERS = "pip install 'opsmith[peers]'"
PEERS = tuple(library for library in REQUIREMENTS if library not in ("opsmith", "numpy"))


@dataclass(frozen=True)
class Backend:
    name: str  # The library's, with "#2" and so on when it runs more than once.
    library: str
    python: str
    is_optional: bool  # Nobody asked for it, so the run goes on if it cannot start.


def is_installed(library: str) -> bool:
    modules = REQUIREMENTS.get(library, (library.partition(".")[0],))
    return all(find_spec(module) is not None for module in modules)


def choose_backends(requests: Sequence[str]) -> list[Backend]:
    """Resolve each NAME or NAME=PYTHON; with none, take every available backend."""
    entries = (entry.strip() for entry in os.environ.get("OPSMITH_BACKENDS", "").split(","))
    environments = dict(_parse(entry, "OPSMITH_BACKENDS") for entry in entries if entry)
    if requests:
        chosen = [_parse(request, "--backend") for request in requests]
    else:
        libraries = dict.fromkeys([*filter(is_installed, REQUIREMENTS), *environments])
        chosen = [(library, "") for library in libraries]

    backends = []
    seen: Counter[str] = Counter()
    for library, python in chosen:
        seen[library] += 1
        name = library if seen[library] == 1 else f"{library}#{seen[library]}"
        is_optional = not requests and library in PEERS and library not in environments
        interpreter = _find_interpreter(library, python or environments.get(library, ""))
        backends.append(Backend(name, library, interpreter, is_optional))
    return backends


def _parse(request: str, source: str) -> tuple[str, str]:
    library, equals, python = request.partition("=")
    is_module_name = all(part.isidentifier() for part in library.split("."))
    if not is_module_name or (equals and not python):
        raise UsageError(f"{source} takes NAME or NAME=PYTHON, not {request!r}")
    return library, python


def _find_interpreter(library: str, python: str) -> str:
    if python:
        found = shutil.which(os.path.expanduser(python))
        if found is None:
            raise UsageError(f"backend {library}: {python!r} is not an executable file")
        return found
    if is_installed(library):
        return sys.executable
    if library in REQUIREMENTS:
        raise UsageError(
            f"backend {library} is not installed. Run {INSTALL_PEERS}, "
            f"or name another environment with --backend {library}=PYTHON."
        )
    raise unknown_name("backend or module", library, REQUIREMENTS)
