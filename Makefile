# Each target creates the environment and builds what it needs.
# ARGS goes to pytest or to the benchmark:
#   make test ARGS="-k softmax"
#   make bench ARGS="nn --threads 1"

PYTHON ?= python3
PYTHONS ?= python3.11 python3.12 python3.13
TORCH ?= torch==2.13.0

BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet
# Without isolation the paths stay the same from build to build, so only what changed is compiled.
EDITABLE := --no-build-isolation --config-settings=build-dir=build/editable --editable
CXX_FILES := $(shell find examples native src tests -name '*.c' -o -name '*.cpp' -o -name '*.h' -o -name '*.hpp')

.PHONY: test bench docs lint format test-huge test-avx512 test-neon test-asan test-tsan wheels clean
# Two pips must not write to one environment. Ninja still compiles in parallel.
.NOTPARALLEL:

test: .venv/.built .venv/.dev
	$(BIN)/pytest $(ARGS)

# Beside NumPy and ONNX Runtime. PyTorch is large, so it joins only once `make test` has fetched it.
bench: .venv/.built .venv/.light-peers
	$(BIN)/opsmith bench $(ARGS)

# The two files of the manual that are generated. The tests fail while either is stale.
docs: .venv/.built .venv/.dev
	$(BIN)/python tools/api_reference.py
	$(BIN)/python benchmarks/speed_chart.py

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(CXX_FILES)

format: .venv/.dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	@$(BIN)/clang-format -i $(CXX_FILES)

# Needs 18 GB of memory.
test-huge: .venv/.built .venv/.dev
	$(BIN)/pytest -m huge $(ARGS)

# Needs a CPU with AVX2, and Debian's libsimde-dev.
test-avx512: .venv/.dev
	tests/emulation/avx512/run.sh $(ARGS)

# Needs Debian, with g++-aarch64-linux-gnu and qemu-user.
test-neon: .venv/.tools
	tests/emulation/neon/run.sh $(ARGS)

# These need Linux and GCC.
test-asan test-tsan: .venv/.dev
	tests/sanitizers/run.sh $(@:test-%=%) $(ARGS)

wheels: .venv/.tools
	$(PIP_INSTALL) auditwheel build patchelf
	tools/build_wheels.sh $(PYTHONS)

clean:
	rm -rf .venv build dist .hypothesis .mypy_cache .pytest_cache .ruff_cache
	find benchmarks examples src tests tools -name __pycache__ -prune -exec rm -rf {} +

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.tools: pyproject.toml | $(BIN)/python
	$(PIP_INSTALL) "scikit-build-core>=0.11" "numpy>=2.0" cmake ninja
	@touch $@

# Folders are listed too, since their time changes when a file is added or removed.
.venv/.built: .venv/.tools CMakeLists.txt $(shell find native) src/opsmith/include/opsmith.h
	@echo "Building opsmith; the first time takes a few minutes."
	$(PIP_INSTALL) $(EDITABLE) .
	@touch $@

.venv/.dev: .venv/.tools
	$(PIP_INSTALL) "$(TORCH)" $(EDITABLE) ".[dask,dev,examples,peers,report,tvm]"
	@touch $@

# The benchmark also runs without them, where they have no wheel.
.venv/.light-peers: .venv/.tools
	-$(PIP_INSTALL) --only-binary=:all: onnx onnxruntime threadpoolctl && touch $@
