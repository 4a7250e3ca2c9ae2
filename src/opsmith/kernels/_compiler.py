"""The system's C++ compiler: from generated source to a loaded library."""

import ctypes
import functools
import hashlib
import os
import shlex
import sys
from collections.abc import Callable
from contextlib import suppress

from opsmith._runtime import get_isa
from opsmith.kernels import _cache
from opsmith.kernels._cpu_source import BUILT_IN_HEADERS
from opsmith.kernels._definition import Definition
from opsmith.kernels._messages import compile_error
from opsmith.kernels._tokens import included_header, split_lines

_INCLUDE = os.path.join(os.path.dirname(__file__), "include")

_COMPILERS = ("c++", "g++", "clang++")
_FLAGS = (
    *("-std=c++17", "-O3", "-fPIC", "-pipe"),
    # Otherwise the static tables of two kernels' templates, if named alike, become one table.
    "-fvisibility=hidden",
    # Nothing is fused or reordered, so that a vector rounds as the loop's tail does.
    *("-ffp-contract=off", "-fno-math-errno", "-fno-trapping-math"),
    # Code for GPUs relies on overflow that wraps, and puns types freely.
    *("-fwrapv", "-fno-strict-aliasing", "-fsigned-char", "-Wno-narrowing", "-Werror=return-type"),
    # A division that would kill the process calls include/faults.h instead.
    *("-fsanitize=integer-divide-by-zero,signed-integer-overflow", "-fsanitize-recover=all"),
)
# These choose a GPU, or allow it to be less exact. A CPU does without them.
_GPU_OPTIONS = (
    *("--", "-arch", "-std", "-lineinfo", "-maxrregcount"),
    *("-use_fast_math", "-ftz", "-fmad", "-prec-", "-ffast-math", "-Ofast"),
)
_LONG_OPTIONS = {"--define-macro=": "-D", "--undefine-macro=": "-U", "--include-path=": "-I"}

# Makes the exception from the compiler's name and its log.
Explain = Callable[[str, str], Exception]

_loaded: dict[str, ctypes.CDLL] = {}


def load(definition: Definition, source: str) -> ctypes.CDLL:
    """Return the library of a kernel's source."""
    flags = [*_FLAGS, *_target_flags(), *host_options(definition.options)]
    explain = functools.partial(compile_error, definition)
    if reads_own_files(definition):
        # Their content is not in the key, so a stored library might be stale.
        return _build(source, flags, explain, (), None)
    return load_source(source, flags, explain)


def load_source(
    source: str, flags: list[str], explain: Explain, libraries: tuple[str, ...] = ()
) -> ctypes.CDLL:
    """Return the library of a source, from memory, the disk or the compiler."""
    compiler = map(_identify, _find_compiler())
    parts = [*compiler, *flags, *libraries, _describe_cpu(), _read_headers(), source]
    key = hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()
    if key not in _loaded:
        library = _open(_cache.find(key))
        _loaded[key] = library or _build(source, flags, explain, libraries, key)
    return _loaded[key]


def host_options(options: tuple[str, ...]) -> list[str]:
    """Return CuPy's options without those that only NVRTC knows."""
    kept = []
    for option in options:
        for long, short in _LONG_OPTIONS.items():
            if option.startswith(long):
                option = short + option.removeprefix(long)
        if not option.startswith(_GPU_OPTIONS):
            kept.append(option)
    return kept


def read_header(name: str) -> str:
    with open(os.path.join(_INCLUDE, name), encoding="utf-8") as file:
        return file.read()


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


def _target_flags() -> list[str]:
    isa = get_isa()
    if isa == "baseline":
        return []
    if sys.platform != "linux":
        # The key could not tell one native target from another.
        return ["-mavx2", "-mfma", "-mbmi", "-mbmi2", "-mpopcnt"]
    return ["-march=native", *(["-mno-avx512f"] if isa == "avx2" else [])]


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


@functools.cache
def _read_headers() -> str:
    return "".join(
        read_header(name) for name in sorted(os.listdir(_INCLUDE)) if name.endswith(".h")
    )


def reads_own_files(definition: Definition) -> bool:
    if any(option.startswith(("-I", "-i")) for option in host_options(definition.options)):
        return True
    lines = (line for tokens in definition.tokens.values() for line in split_lines(tokens))
    headers = filter(None, map(included_header, lines))
    return any(h[1:-1] not in BUILT_IN_HEADERS and (h[0] != "<" or h[1] == "/") for h in headers)


def _open(path: str | None) -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL(path) if path else None
    except OSError:
        return None  # Another process removed it, or its file system runs no code.


def _build(
    source: str, flags: list[str], explain: Explain, libraries: tuple[str, ...], key: str | None
) -> ctypes.CDLL:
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
            log = process.stderr.replace(f"{_INCLUDE}{os.sep}", "")
            raise explain(compiler[0], log or f"status {process.returncode}")
        return process.stdout

    with tempfile.TemporaryDirectory(prefix="opsmith-") as folder:
        text, code, library = (Path(folder, f"kernel.{kind}") for kind in ("cpp", "o", "so"))
        text.write_text(source, "utf-8", "replace")
        # The working folder comes last, so that none of its headers can stand in for ours.
        run(*flags, "-iquote", _INCLUDE, "-iquote", ".", "-c", "-o", code, text)
        # Apart, so that no option links a runtime or start-up code that changes the process.
        run("-shared", "-o", library, code, *libraries)
        try:
            stored = _cache.store(key, library.read_bytes()) if key else None
            return _open(stored) or ctypes.CDLL(str(library))
        except OSError as error:
            raise RuntimeError(f"the compiled kernel does not load: {error}") from error
