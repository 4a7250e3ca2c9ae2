#!/usr/bin/env bash
# Cross-compiles for arm64 and tests under QEMU. `make test-neon` prepares .venv and runs this.
set -euo pipefail
cd "$(dirname "$0")/../../.."
source tests/support/special_build.sh
here=$PWD/tests/emulation/neon
out=$PWD/build/neon

[[ -e $out/root/usr/bin/python3 ]] || "$here/fetch_python.sh" "$out/root"
version=$("$here/python" -c "import sysconfig; print(sysconfig.get_python_version())")
[[ -d $out/wheels ]] || python -m pip install --quiet --target "$out/wheels" --only-binary=:all: \
  --python-version "$version" --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
  numpy pytest hypothesis

# Debian's pyconfig.h includes the real one from the folder above.
build_package "$out" -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
  -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ -DCMAKE_CXX_FLAGS="-idirafter '$out/root/usr/include'" \
  -DPython_EXECUTABLE="$here/python" -DPython_INCLUDE_DIR="$out/root/usr/include/python$version" \
  -DPython_NumPy_INCLUDE_DIR="$out/wheels/numpy/_core/include"

# Left out: what measures the process, which here is QEMU; what needs a compiler or other libraries;
# and most repeats at two threads.
left_out=(tests/{bad_input,bench,compatibility,dask,devices,examples,kernels,tooling,xbench}
  tests/core/memory tests/ffi/c_interface tests/onnx/clients)
"$here/python" -m pytest tests "${left_out[@]/#/--ignore=}" \
  -k "not 2t and (not test_threads or test_every_operator)" "$@"
