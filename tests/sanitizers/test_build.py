"""A run under a sanitizer proves nothing unless the code that it loads is instrumented."""

import os
import re
from pathlib import Path

import pytest
from peers import inapplicable

import opsmith

SANITIZER = os.environ.get("OPSMITH_TEST_SANITIZER")
HOOKS = {"asan": [b"__asan_report_load", b"__ubsan_handle_"], "tsan": [b"__tsan_write"]}
ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.skipif(
    not SANITIZER, reason=inapplicable("for `make test-asan` and `make test-tsan`")
)


def test_the_instrumented_build_is_loaded():
    package = Path(opsmith.__file__).parent
    assert package.is_relative_to(ROOT / "build" / SANITIZER)
    mapped = Path("/proc/self/maps").read_text()
    libraries = set(map(Path, re.findall(r"/.*opsmith/(?:_native|libopsmith)[^/\n]*", mapped)))
    assert {library.parent for library in libraries} == {package}
    for library in libraries:
        assert all(hook in library.read_bytes() for hook in HOOKS[SANITIZER]), library


def test_every_masked_access_is_checked():
    sources = "".join(path.read_text() for path in (ROOT / "native").rglob("*.*"))
    used = re.findall(r"\b_mm\d*_mask\w*(?:load|store)\w*", sources)
    checked = re.findall(r"#define (\w+)", Path(__file__).with_name("masked_access.h").read_text())
    assert set(used) - set(checked) == set()
