#!/usr/bin/env bash
# Tests the AVX-512 kernels on a CPU with AVX2. `make test-avx512` prepares .venv and runs this.
set -euo pipefail
cd "$(dirname "$0")/../../.."
source tests/support/special_build.sh
out=$PWD/build/avx512

build_package "$out" -DOPSMITH_EMULATE_AVX512=ON -DOPSMITH_ONLY_ISA=avx512
use_package "$out"
# The import fails if this is not available, so the tests cannot pass by skipping it.
export OPSMITH_ISA=avx512

left_out=(tests/{bad_input,bench,compatibility,dask,devices,examples,kernels,manual,tooling,xbench}
  tests/core/memory tests/onnx/{clients,facts,loading,session})
"$out/venv/bin/python" -m pytest tests "${left_out[@]/#/--ignore=}" \
  -k "not (baseline or avx2)" "$@"
