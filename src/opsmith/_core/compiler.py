"""The system's C++ compiler: from source to a loaded library."""

import ctypes
import functools
import hashlib
import os
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress

from opsmith._core import compile_cache

_COMPILERS = ("c++", "g++", "clang++")

# Makes the exception from the compiler's name and its log.
Explain = Callable[[str, str], Exception]

_loaded: dict[str, ctypes.CDLL] = {}


def load_source(
    source: str,
    flags: list[str],
    explain: Explain,
    *,
    libraries: tuple[str, ...] = (),
    headers: str = "",
) -> ctypes.CDLL:
    """Return the library of a source, from memory, the disk or the compiler.

    `headers` is the text of those that may change while the source does not.
    """
    compiler = map(_identify, _find_compiler())
    parts = [*compiler, *flags, *libraries, _describe_cpu(), headers, source]
    key = hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()
    if key not in _loaded:
        library = _open(compile_cache.find(key))
        _loaded[key] = library or build(source, flags, explain, libraries, key)
    return _loaded[key]


def _find_compiler() -> list[str]:
    if command := shlex.split(os.environ.get("CXX", "")):
        if _which(command[0]):
            return command
        raise RuntimeError(f"no C++ compiler was found: CXX names {command[0]!r}, which is absent")
    for name in _COMPILERS:
        if _which(name):
            return [name]
    raise RuntimeError(
        f"no C++ compiler was found: none of {', '.join(_COMPILERS)} is on the PATH; "
        "install GCC or Clang, or name one in CXX"
    )


def _which(program: str) -> str | None:
    # As shutil.which, whose import takes a sixth of a warm start.
    folders = [""] if os.sep in program else os.get_exec_path()
    paths = (os.path.join(folder, program) for folder in folders)
    return next((p for p in paths if os.path.isfile(p) and os.access(p, os.X_OK)), None)


def _identify(word: str) -> str:
    """Return a word of the compiler's command, and what changes when that program does."""
    if (path := _which(word)) is None:
        return word
    status = os.stat(path)
    return f"{os.path.realpath(path)} {status.st_size} {status.st_mtime_ns}"


@functools.cache
def _describe_cpu() -> str:
    """Return what tells this CPU from others that share the home folder."""
    lines = [sys.platform, os.uname().machine]
    with suppress(OSError), open("/proc/cpuinfo", encoding="utf-8", errors="replace") as file:
        for line in file:
            if not line.strip():
                break
            if line.startswith(("model name", "flags")):
                lines.append(line)
    return " ".join(lines)


def _open(path: str | None) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(path) if path else None
    except OSError:
        return None  # Another process removed it, or its file system runs no code.


def build(
    source: str,
    flags: list[str],
    explain: Explain,
    libraries: tuple[str, ...] = (),
    key: str | None = None,
) -> ctypes.CDLL:
    """Compile and load a source. With a key, the library is kept in the cache."""
    # A warm start needs none of these.
    import subprocess
    import tempfile
    from pathlib import Path

    compiler = _find_compiler()

    def run(*arguments: str | Path) -> str:
        try:
            process = subprocess.run(
                [*compiler, *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                env={**os.environ, "LC_ALL": "C"},
                check=False,
            )
        except OSError as error:
            raise RuntimeError(f"the C++ compiler {compiler[0]} does not run: {error}") from error
        if process.returncode:
            raise explain(compiler[0], process.stderr or f"status {process.returncode}")
        return process.stdout

    with tempfile.TemporaryDirectory(prefix="opsmith-") as folder:
        text, code, library = (Path(folder, f"kernel.{kind}") for kind in ("cpp", "o", "so"))
        text.write_text(source, "utf-8", "replace")
        run(*flags, "-c", "-o", code, text)
        # Apart, so that no option links a runtime or start-up code that changes the process.
        run("-shared", "-o", library, code, *libraries)
        try:
            stored = compile_cache.store(key, library.read_bytes()) if key else None
            return _open(stored) or ctypes.CDLL(str(library))
        except OSError as error:
            raise RuntimeError(f"the compiled kernel does not load: {error}") from error
