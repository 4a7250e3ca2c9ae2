"""No route through the built library leads to an instruction that the CPU might lack.

The linker keeps one copy of an inline function, and may keep the one compiled for AVX. No other
test would notice on a CPU that has AVX. The one way into wider code is a gate: a problem's
`run<Isa>`, which `run_on` calls for the active instruction set.
"""

import platform
import re
import sys

import pytest
from building import build_library, compile_source
from peers import inapplicable

import opsmith
from opsmith import _native

if (sys.platform, platform.machine()) != ("linux", "x86_64"):
    pytest.skip(inapplicable("reads x86-64 ELF"), allow_module_level=True)
pytest.importorskip("elftools")
pytest.importorskip("iced_x86")

from machine_code import find_routes, has_symbols, read_symbols

# In iced-x86's names. endbr64, of CET_IBT, does nothing on a CPU without it.
BASELINE = {"INTEL8086", "INTEL186", "INTEL286", "INTEL386", "INTEL486", "X64", "CMOV", "CPUID"}
BASELINE |= {"FPU", "FPU287", "FPU387", "SSE", "SSE2", "MULTIBYTENOP", "PAUSE", "TSC", "CET_IBT"}
# What `supports_isa` asks the CPU for, and the older extensions that AVX implies.
AVX2 = BASELINE | {"AVX", "AVX2", "FMA", "F16C", "BMI1", "BMI2", "POPCNT"}
AVX2 |= {"SSE3", "SSSE3", "SSE4_1", "SSE4_2"}
# The kernels ask `use_vector_popcount` before they use the last.
AVX512 = AVX2 | {"AVX512F", "AVX512DQ", "AVX512BW", "AVX512VL", "AVX512_VPOPCNTDQ"}
# And `byte_dot_for` before these.
ALLOWED = [BASELINE, AVX2 | {"AVX_VNNI"}, AVX512 | {"AVX512_VNNI"}]  # In the order of `Isa`.


def gates(symbols, isa):
    gate = re.compile(rf"void opsmith::.*::run<\(opsmith::Isa\){isa}>\([^()]*\)( const)?")
    return {symbol for symbol in symbols if gate.fullmatch(symbol.name)}


def violations(symbols):
    """Return a route to each function that needs more than its callers have made sure of."""
    wide_gates = gates(symbols, 1) | gates(symbols, 2)
    behind_gates = find_routes(wide_gates)
    # Whatever no gate leads to counts as baseline code, so that a call we cannot follow hides none.
    baseline = [each for each in symbols if each.is_entry or each not in behind_gates]
    walks = [(find_routes(baseline, avoiding=wide_gates), BASELINE)]
    walks += [(find_routes(gates(symbols, isa)), allowed) for isa, allowed in enumerate(ALLOWED)]
    return sorted(
        f"{describe(symbol, previous)}: {symbol.needs[feature]} needs {feature}"
        for previous, allowed in walks
        for symbol in previous
        for feature in symbol.needs.keys() - allowed
    )


def describe(symbol, previous):
    before = previous[symbol]
    return f"{describe(before, previous)} -> {symbol.name}" if before else symbol.name


def read_built(path):
    if not has_symbols(path):
        pytest.skip("needs a build that keeps its symbols, as that of `make test` does")
    return read_symbols(path)


def test_the_library():
    symbols = read_built(opsmith.get_library())
    assert violations(symbols) == []
    # The check has seen the kernels.
    assert len(gates(symbols, 0)) == len(gates(symbols, 1)) == len(gates(symbols, 2)) > 20
    for isa, feature in [(1, "FMA"), (2, "AVX512F")]:
        assert any(feature in symbol.needs for symbol in find_routes(gates(symbols, isa)))


def test_the_binding():
    assert violations(read_built(_native.__file__)) == []


# A library in small: one kernel, compiled for AVX2 and then for the baseline, and its caller.
HEADER = """
namespace opsmith {
enum class Isa { kBaseline, kAvx2 };
struct Problem {
  float* x;
  unsigned long* bits;
  template <Isa> void run() const;
};
[[gnu::noinline]] inline void shared_float(const Problem& p) { *p.x *= *p.x; }
[[gnu::noinline]] inline void shared_shift(const Problem& p) { *p.bits = p.bits[1] << p.bits[2]; }
[[gnu::noinline]] inline void shared_count(const Problem& p) {
  *p.bits = static_cast<unsigned long>(__builtin_popcountl(*p.bits));
}
}
"""
KERNEL = """
namespace opsmith {
[[gnu::noinline]] static void own(const Problem& p) { *p.x += *p.x; }
template <Isa> void Problem::run() const { own(*this); IN_KERNEL; }
template void Problem::run<Isa::ISA>() const;
}
"""
CALLER = """
using namespace opsmith;
void (*table[1])(const Problem&) = {IN_TABLE};
extern "C" [[gnu::visibility("default")]] void solve(const Problem& p, bool has_avx2) {
  has_avx2 ? p.run<Isa::kAvx2>() : p.run<Isa::kBaseline>();
  if (table[0]) table[0](p);
}
"""


def build_small(folder, in_wide="", in_baseline="", in_table="nullptr", wide_flags=()):
    def write(name, text):
        (folder / name).write_text(HEADER + text)
        return folder / name

    flags = ["-O1", "-fPIC", "-fvisibility=hidden"]  # -O2 would make private copies.
    avx2 = ["-mavx2", "-mbmi2", "-mpopcnt", *wide_flags, "-DISA=kAvx2", f"-DIN_KERNEL={in_wide}"]
    plain = ["-DISA=kBaseline", f"-DIN_KERNEL={in_baseline}"]
    kernel, caller = write("kernel.cpp", KERNEL), write("caller.cpp", CALLER)
    objects = [
        compile_source(kernel, folder / "avx2.o", "-c", *flags, *avx2),
        compile_source(kernel, folder / "baseline.o", "-c", *flags, *plain),
        compile_source(caller, folder / "caller.o", "-c", *flags, f"-DIN_TABLE={in_table}"),
    ]
    return read_symbols(build_library(objects[0], folder, *objects[1:]))


def test_wide_code_behind_its_gate_is_allowed(tmp_path):
    assert violations(build_small(tmp_path, in_wide="shared_float(*this)")) == []


@pytest.mark.parametrize(
    ("name", "feature"),
    [("shared_float", "AVX"), ("shared_shift", "BMI2"), ("shared_count", "POPCNT")],
)
def test_a_shared_inline_function_is_caught(tmp_path, name, feature):
    call = f"{name}(*this)"
    found = violations(build_small(tmp_path, in_wide=call, in_baseline=call))
    route = rf"run<\(opsmith::Isa\)0>.* -> opsmith::{name}.* needs {feature}$"
    assert any(re.search(route, line) for line in found), found


def test_a_call_through_a_table_is_caught(tmp_path):
    symbols = build_small(tmp_path, in_wide="shared_float(*this)", in_table="shared_float")
    (found,) = violations(symbols)
    assert re.match(r"table -> opsmith::shared_float.* needs AVX$", found)


def test_avx512_behind_the_gate_of_avx2_is_caught(tmp_path):
    convert = "*x = static_cast<float>(*bits)"
    found = violations(build_small(tmp_path, in_wide=convert, wide_flags=["-mavx512f"]))
    assert any(re.search(r"run<\(opsmith::Isa\)1>.* needs AVX512F$", line) for line in found)
