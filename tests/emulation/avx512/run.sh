#!/usr/bin/env bash
# Tests the AVX-512 kernels on a CPU with AVX2. `make test-avx512` prepares .venv and runs this.
set -euo pipefail
cd "$(dirname "$0")/../../.."
source tests/special_build.sh
out=$PWD/build/avx512

build_package "$out" -DOPSMITH_EMULATE_AVX512=ON
use_package "$out"
# The import fails if this is not available, so the tests cannot pass by skipping it.
export OPSMITH_ISA=avx512

"$out/venv/bin/python" -m pytest tests --ignore tests/bench --ignore tests/xbench --ignore tests/devices \
  --ignore tests/test_resnet18.py --ignore tests/test_minilm.py --ignore tests/test_digits.py \
  --ignore tests/bad_input --ignore tests/test_soak.py \
  -k "not baseline and not avx2" "$@"
