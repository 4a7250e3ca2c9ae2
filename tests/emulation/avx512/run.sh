#!/usr/bin/env bash
# Tests the AVX-512 kernels on a CPU with AVX2. `make test-avx512` prepares .venv and runs this.
set -euo pipefail
cd "$(dirname "$0")/../../.."
export PATH=$PWD/.venv/bin:$PATH
out=$PWD/build/avx512

cmake -S . -B "$out/cmake" -G Ninja -DCMAKE_BUILD_TYPE=Release -DOPSMITH_EMULATE_AVX512=ON \
  -DPython_EXECUTABLE="$PWD/.venv/bin/python"
cmake --build "$out/cmake"
rm -rf "$out/package"
cmake --install "$out/cmake" --prefix "$out/package"
cp -r src/opsmith "$out/package"

# A bare environment that borrows .venv's packages, but not the import hook of its editable install.
python -m venv --without-pip "$out/venv"
PYTHONPATH=$out/package:$(python -c "import sysconfig; print(sysconfig.get_path('purelib'))")
export PYTHONPATH
# The import fails if this is not available, so the tests cannot pass by skipping it.
export OPSMITH_ISA=avx512

"$out/venv/bin/python" -m pytest tests --ignore tests/bench --ignore tests/xbench --ignore tests/devices \
  --ignore tests/test_resnet18.py --ignore tests/test_minilm.py --ignore tests/test_digits.py \
  -k "not baseline and not avx2" "$@"
