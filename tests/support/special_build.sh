# Sourced by the scripts that test a build other than the editable one, from the project's root.

export PATH=$PWD/.venv/bin:$PATH

# build_package FOLDER [CMAKE_OPTION...] leaves an importable opsmith in FOLDER/package.
build_package() {
  local out=$1
  shift
  cmake -S . -B "$out/cmake" -G Ninja -DCMAKE_BUILD_TYPE=Release \
    -DPython_EXECUTABLE="$PWD/.venv/bin/python" "$@"
  cmake --build "$out/cmake"
  rm -rf "$out/package"
  mkdir "$out/package"
  cp -rp src/opsmith "$out/package"
  find "$out/package" -name '*.so' -delete
  cmake --install "$out/cmake" --prefix "$out/package"
}

# use_package FOLDER makes FOLDER/venv/bin/python import that opsmith. It is a bare environment that
# borrows .venv's packages, but not the import hook of its editable install.
use_package() {
  local borrowed
  borrowed=$(python -c "import sys; print(*(p for p in sys.path if p.endswith('-packages')), sep=':')")
  python -m venv --without-pip "$1/venv"
  export PYTHONPATH=$1/package:$borrowed
}
