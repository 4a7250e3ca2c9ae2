#!/usr/bin/env bash
# Tests an instrumented build: `run.sh asan|tsan [PYTEST_ARGUMENT...]`. `make test-asan` and
# `make test-tsan` prepare .venv and run this. It needs Linux and GCC.
set -euo pipefail
cd "$(dirname "$0")/../.."
source tests/support/special_build.sh
declare -A all_checks=([asan]=address,undefined,float-cast-overflow [tsan]=thread)
sanitizer=$1
arguments=("${@:2}")
checks=${all_checks[$sanitizer]}
out=$PWD/build/$sanitizer
cc=${CC:-cc} cxx=${CXX:-c++}

# One instruction set at a time, since each takes minutes: the widest, unless OPSMITH_ISA names one.
OPSMITH_ISA=$(python -c "import opsmith; print(opsmith.get_isa())")
export OPSMITH_ISA
build_package "$out" -DOPSMITH_SANITIZE="$checks" -DOPSMITH_ONLY_ISA="$OPSMITH_ISA"
use_package "$out"

# Python does not free everything at exit; tests/core/memory/test_soak.py looks for leaks instead.
export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:quarantine_size_mb=32:malloc_context_size=6
export UBSAN_OPTIONS=print_stacktrace=1
export TSAN_OPTIONS=halt_on_error=1:allocator_may_return_null=1:die_after_fork=0
TSAN_OPTIONS+=":suppressions='$PWD/tests/sanitizers/tsan.supp'"
export OPSMITH_TEST_SANITIZER=$sanitizer OPSMITH_CACHE_DIR=$out/cache OPENBLAS_NUM_THREADS=1
# For what the tests compile. User kernels do without UBSan, since their integers wrap by design.
export CC="env -u LD_PRELOAD $cc" CXX="env -u LD_PRELOAD $cxx -fsanitize=${checks%%,*}"
export OPSMITH_TEST_CFLAGS="-g1 -fsanitize=$checks -fno-sanitize-recover=all"

# Python is not instrumented, so the runtime must be loaded before it, and must find libstdc++.
preload="$($cxx -print-file-name="lib$sanitizer.so") $($cxx -print-file-name=libstdc++.so)"
launch=(env LD_PRELOAD="$preload" "$out/venv/bin/python")
# Older runtimes cannot place their shadow memory where addresses have more than 28 random bits.
if setarch -R true 2>/dev/null; then launch=(setarch -R "${launch[@]}"); fi

# A report ends the process, and would be lost if pytest held the file descriptors. One that comes as
# a worker exits fails no test, so the output is read too. Tests ask for huge results on purpose.
run_pytest() {
  "${launch[@]}" -m pytest --capture=sys "$@" 2>&1 | awk '
    sub(/==[0-9]+==WARNING: .*Sanitizer failed to allocate.*/, "") { printf "%s", $0; next }
    /SUMMARY: .*Sanitizer|: runtime error: / { reported = 1 }
    { print; fflush() }
    END { exit reported }'
}

# With arguments that select tests, some runs may rightly find none, which is pytest's status 5.
run() {
  run_pytest "$@" "${arguments[@]}" || (($? == 5 && ${#arguments[@]}))
}

run_pytest --quiet --numprocesses=0 tests/sanitizers

if [[ $sanitizer == tsan ]]; then
  # Left out: what counts the process's threads, time or memory, to which TSan adds its own; and
  # the repeats at one thread.
  left_out="affinity or sleeps or release_the_gil or threadpoolctl or opencl or threadIdx"
  left_out+=" or 1t"
  run tests/{binary,core,ffi,kernels,npx} --ignore=tests/core/memory \
    -k "(thread or ctrl_c or concurrent or test_program) and not ($left_out)"
  exit
fi

# Python's own allocator would hide an object that is used after its last reference has gone.
PYTHONMALLOC=malloc run tests/bad_input/test_operators.py tests/ffi \
  tests/kernels/test_elementwise.py::test_{lengths_on_every_target,broadcasting,input_layouts} \
  tests/kernels/test_raw.py::test_{no_stray_write,flat_indices_count_in_c_order} \
  tests/kernels/test_reduction.py::test_{axes,lengths_around_lanes_tiles_and_segments} \
  -k "not (opencl or tvm or autograd)"

# Left out: what measures memory, is mostly other libraries' work, or only sums many numbers; and
# the repeats at one thread.
others=(tests/{bad_input,bench,compatibility,dask,devices,examples,ffi,kernels,manual,sanitizers}
  tests/{tooling,xbench} tests/core/{memory,threads} tests/onnx/{clients,facts,loading,session})
run tests "${others[@]/#/--ignore=}" -k "not (1t or long_sums or more_ones_than)"
