"""Compiling programs and libraries against the installed header and library."""

import os
import shlex
import subprocess
from pathlib import Path

import opsmith

WARNINGS = ["-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]


def compile_source(source, target, *flags, include=None):
    """OPSMITH_TEST_CFLAGS carries a sanitizer's options."""
    is_c = source.suffix == ".c"
    compiler = os.environ.get("CC", "cc") if is_c else os.environ.get("CXX", "c++")
    command = [
        *shlex.split(compiler),
        *shlex.split(os.environ.get("OPSMITH_TEST_CFLAGS", "")),
        "-std=c99" if is_c else "-std=c++17",
        *WARNINGS,
        f"-I{include or opsmith.get_include()}",
        *(source, "-o", target, *flags),
    ]
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    return target


def build_program(source, folder, *flags, include=None):
    library = Path(opsmith.get_library())
    link = [library, f"-Wl,-rpath,{library.parent}", "-lm"]
    return compile_source(source, folder / source.stem, *flags, *link, include=include)


def build_library(source, folder, *flags, include=None):
    """Not linked with opsmith, which loading must make up for."""
    target = folder / f"{source.stem}.so"
    return compile_source(source, target, "-shared", "-fPIC", *flags, include=include)
