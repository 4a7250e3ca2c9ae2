"""What was compiled against a release's headers runs on today's library, and still compiles."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from building import build_library, build_program, compile_source
from helpers import run_python
from peers import inapplicable

import opsmith

HERE = Path(__file__).parent
TODAY = Path(opsmith.get_include())

USE_OPERATORS = """
    import sys, numpy as np, pytest
    from opsmith import ffi, npx

    old = ffi.load_library(sys.argv[1])
    x = np.arange(60_000.0).reshape(-1, 3).T
    out = np.empty_like(x)
    assert old["old.scale"](x, 2.0, out) is out and np.array_equal(out, 2 * x)
    assert old["old.scale"](x.astype("float32"), 2.0, None).dtype == "float32"
    assert old["old.describe"](True, 20, "sum ", (5, 300), None) == "sum 321none"
    assert np.array_equal(old["old.softmax"](x.T, None), npx.softmax(x.T))
    with pytest.raises(ValueError, match="factor must not be 0"):
        old["old.scale"](x, 0.0, None)
"""


def assert_users_code_works(include, folder):
    library = build_library(HERE / "operators.cpp", folder, include=include)
    run_python(USE_OPERATORS, library)
    program = build_program(HERE / "program.c", folder, include=include)
    process = subprocess.run([program, library], capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr


def test_code_built_for_a_release_runs(release, tmp_path):
    assert_users_code_works(release / "include", tmp_path)


def test_the_same_code_builds_today(tmp_path):
    assert_users_code_works(TODAY, tmp_path)


def link_released_functions(release, include, folder):
    """Each must be declared in `include`, with no other type than it had, and be exported."""
    header = (release / "include/opsmith.h").read_text()
    declarations = re.findall(r"^OPSMITH_API [^;]*;", header, re.MULTILINE)
    names = [re.search(r"(\w+)\(", declaration)[1] for declaration in declarations]
    addresses = ", ".join(f"(void (*)(void)){name}" for name in names)
    source = folder / "functions.c"
    lines = ["#include <opsmith.h>", f"void (*all[])(void) = {{{addresses}}};", *declarations]
    source.write_text("\n".join([*lines, "int main(void) { return 0; }\n"]))
    build_program(source, folder, include=include)


def read_layout(include, folder):
    """Return the values of the constants and the places of the fields, from debug information."""
    if sys.platform != "linux":
        pytest.skip(inapplicable("reads ELF"))
    elffile = pytest.importorskip("elftools.elf.elffile")
    source = folder / "layout.c"
    source.write_text("#include <opsmith.h>\n")
    flags = ["-c", "-g", "-fno-eliminate-unused-debug-types"]
    with compile_source(source, folder / "layout.o", *flags, include=include).open("rb") as file:
        (unit,) = elffile.ELFFile(file).get_dwarf_info().iter_CUs()
        layout = {}
        for entry in unit.iter_DIEs():
            name = attribute(entry, "name", b"").decode()
            if entry.tag == "DW_TAG_enumerator":
                layout[name] = attribute(entry, "const_value")
            elif entry.tag == "DW_TAG_structure_type" and name.startswith("Opsmith"):
                layout |= places(name, entry, offset=0)
    return layout


def attribute(entry, name, default=None):
    found = entry.attributes.get(f"DW_AT_{name}")
    return found.value if found else default


def places(path, kind, offset):
    while kind.tag in ("DW_TAG_typedef", "DW_TAG_const_type"):
        kind = kind.get_DIE_from_attribute("DW_AT_type")
    found = {path: (offset, attribute(kind, "byte_size"), attribute(kind, "encoding"))}
    for member in kind.iter_children():
        if member.tag == "DW_TAG_member":
            found |= places(
                f"{path}.{attribute(member, 'name').decode()}",
                member.get_DIE_from_attribute("DW_AT_type"),
                offset + attribute(member, "data_member_location", 0),
            )
    return found


def changed_layout(release, include, folder):
    old, new = read_layout(release / "include", folder), read_layout(include, folder)
    return [name for name in old if new.get(name) != old[name]]


def test_functions_keep_their_types(release, tmp_path):
    link_released_functions(release, TODAY, tmp_path)


def test_constants_and_structs_stay_as_they_were(release, tmp_path):
    assert changed_layout(release, TODAY, tmp_path) == []


def planted(release, folder, old, new):
    include = shutil.copytree(release / "include", folder / "include")
    text = (include / "opsmith.h").read_text()
    assert old in text
    (include / "opsmith.h").write_text(text.replace(old, new))
    return include


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("  OPSMITH_TYPE_ERROR,", "  OPSMITH_NEW, OPSMITH_TYPE_ERROR,", "OPSMITH_VALUE_ERROR"),
        ("  void* context;", "  void *added, *context;", "OpsmithDefinition.context"),
        ("    double real;", "    double real, wide[2];", "OpsmithValue"),
        ("  int32_t ndim;", "  float ndim;", "OpsmithTensor.ndim"),
    ],
)
def test_a_planted_change_of_layout_is_found(release, tmp_path, old, new, changed):
    assert changed in changed_layout(release, planted(release, tmp_path, old, new), tmp_path)


@pytest.mark.parametrize("new", ["opsmith_fail(long status", "opsmith_failure(int status"])
def test_a_planted_change_of_a_function_is_found(release, tmp_path, new):
    include = planted(release, tmp_path, "opsmith_fail(int status", new)
    with pytest.raises(AssertionError, match="opsmith_fail"):
        link_released_functions(release, include, tmp_path)
