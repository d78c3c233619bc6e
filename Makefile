BUILD_PACKAGES := g++ cmake ninja-build ccache libeigen3-dev libfmt-dev nlohmann-json3-dev libcli11-dev \
                  libgtest-dev libgmock-dev librapidcheck-dev libopenmpi-dev libpugixml-dev libdw-dev libz3-dev
BENCH_PACKAGES := libhwy-dev libtbb-dev libbenchmark-dev libjs-chart.js
FUZZ_PACKAGES := clang-19 libclang-rt-19-dev llvm-19
TEST_PACKAGES := git time openmpi-bin python3-venv python3-dev chromium chromium-driver fonts-dejavu-core
LINT_PACKAGES := git python3-venv clang-19 clang-format-19 clang-tidy-19

PREFIX ?= /usr/local
CMAKE_FLAGS ?=
JOBS ?= $(shell nproc)

# Paths are made relative, so that a second checkout shares the cache.
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := 1

# `command -v` runs in the recipe, after ccache has been installed.
configure = CMAKE_CXX_COMPILER_LAUNCHER=$$(command -v ccache) cmake --preset $(1) --log-level=WARNING $(CMAKE_FLAGS)
with_python = bin=$$(scripts/python-env) &&
pytest = $$bin/python -m pytest --numprocesses $(JOBS) --maxprocesses 4 --dist worksteal
SOURCES = $$(git ls-files --cached --others --exclude-standard '*.h' '*.cpp' '*.cu' '*.cuh')

.PHONY: build wheel nvcc program fuzzer verify gate test test-nightly test-near gpu-test gpu-bench gpu-program gpu-bundle lint format bench rates proof-time program-time triton-time audit-time install clean configure configure-python
.NOTPARALLEL:

# Without clang there is still a program, and `spmdcheck fuzz` says what it lacks.
build: program nvcc
	@if scripts/install-packages $(FUZZ_PACKAGES) && command -v clang++-19 >/dev/null; then $(MAKE) --no-print-directory fuzzer; \
	else echo "spmdcheck-fuzzer is left out. It needs: $(FUZZ_PACKAGES)" >&2; fi

program: configure
	cmake --build --preset release -j $(JOBS) --target spmdcheck_cli

# The emulator runs what nvcc compiles. Where the machine has none, spmdcheck finds PyPI's in its cache.
NVCC_FOLDER := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/spmdcheck/nvcc
nvcc:
	@command -v nvcc >/dev/null || [ -e /usr/local/cuda/bin/nvcc ] || [ -e "$(NVCC_FOLDER)/nvidia/cu13/bin/nvcc" ] || { \
	  scripts/install-packages python3-pip && \
	  python3 -m pip install --quiet --target "$(NVCC_FOLDER)" 'cuda-toolkit[nvcc,cccl]==13.0.*'; }

fuzzer:
	@scripts/install-packages $(BUILD_PACKAGES) $(FUZZ_PACKAGES)
	$(call configure,debug)
	cmake --build --preset debug -j $(JOBS) --target spmdcheck_fuzzer
	mkdir -p build/release && ln -sf ../debug/spmdcheck-fuzzer build/release/

# auditwheel gives it the tag of the oldest systems that it runs on. Under CMake's own name for the compiler, it shares
# the compiler cache with the other builds.
DIST ?= dist
# Only other bundled libraries need these, so auditwheel does not see that the wheel has them.
BUNDLED_DEPENDENCIES := elf bz2 lzma hwy
wheel: fuzzer
	@scripts/install-packages $(BENCH_PACKAGES) python3-venv python3-dev
	python3 -m venv build/wheel-tools && build/wheel-tools/bin/pip install --quiet auditwheel patchelf
	rm -rf build/untagged
	CXX=$${CXX:-c++} CMAKE_CXX_COMPILER_LAUNCHER=$$(command -v ccache) \
	  CMAKE_BUILD_PARALLEL_LEVEL=$(JOBS) CMAKE_ARGS="$(CMAKE_FLAGS)" \
	  build/wheel-tools/bin/pip wheel . --no-deps --wheel-dir build/untagged -C build-dir=build/wheel \
	  -C cmake.define.SPMDCHECK_CUDA=ON -C cmake.define.SPMDCHECK_WHEEL_FUZZER="$(CURDIR)/build/debug/spmdcheck-fuzzer"
	PATH="$(CURDIR)/build/wheel-tools/bin:$$PATH" auditwheel repair build/untagged/*.whl --wheel-dir "$(DIST)" \
	  $(foreach name,$(BUNDLED_DEPENDENCIES),--exclude 'lib$(name).so*')

# A first build leaves out the back end for real GPUs, which is a fifth of the work. Any other target adds it.
verify: CMAKE_FLAGS += $(if $(wildcard build/release/spmdcheck),,-DSPMDCHECK_CUDA=OFF)
verify: program
	build/release/spmdcheck check

gate: program
	build/release/spmdcheck gate rules/catalog --junit build/gate.xml --markdown build/gate.md

test: configure-python fuzzer nvcc
	cmake --build --preset release -j $(JOBS)
	ctest --preset release -j $(JOBS)
	$(with_python) $(pytest) -m 'not nightly'
	cmake --build --preset debug -j $(JOBS)
	ctest --preset debug -j $(JOBS)
	$(with_python) SPMDCHECK_BUILD=build/debug $(pytest) -m 'not slow and not nightly'

test-nightly: configure-python fuzzer nvcc
	cmake --build --preset release -j $(JOBS)
	$(with_python) $(pytest) -m nightly

test-near: configure-python nvcc
	cmake --build --preset release -j $(JOBS)
	$(with_python) $$bin/python scripts/test_near.py $(BASE)

# These install nothing, so that they need no network. PROGRAM=PATH uses a program that was built elsewhere.
gpu-test: gpu-program
	python3 scripts/gpu_test.py "$(or $(PROGRAM),build/gpu/spmdcheck)" $(if $(STEPS),--steps "$(STEPS)")

gpu-bench: gpu-program
	python3 bench/aims.py "$(or $(PROGRAM),build/gpu/spmdcheck)" --backend cuda

gpu-program:
ifndef PROGRAM
	$(call configure,release) -DSPMDCHECK_BUILD_TESTS=OFF -B build/gpu
	cmake --build build/gpu -j $(JOBS) --target spmdcheck_cli
endif

gpu-bundle: program
	python3 scripts/gpu_bundle.py build/release build

lint: configure-python
	@scripts/install-packages $(LINT_PACKAGES)
	clang-format-19 --dry-run --Werror $(SOURCES)
	$(with_python) $$bin/ruff format --check && $$bin/ruff check && $$bin/mypy
	$(with_python) PATH="$$bin:$$PATH" actionlint
	$(with_python) $$bin/python scripts/tidy.py build/release $(SOURCES)

format:
	@scripts/install-packages $(LINT_PACKAGES)
	clang-format-19 -i $(SOURCES)
	$(with_python) $$bin/ruff format

bench: rates
	$(with_python) $$bin/python bench/aims.py build/release/spmdcheck --backend cpu

rates: program nvcc
	@scripts/install-packages $(TEST_PACKAGES)
	$(with_python) $$bin/python bench/rates/check_rate.py build/release/spmdcheck
	cmake --build --preset release -j $(JOBS) --target emulator_rate
	build/release/bench/emulator_rate bench/rates/emulator_kernels.cu

proof-time: program
	@scripts/install-packages $(TEST_PACKAGES)
	python3 bench/rates/proof_time.py build/release/spmdcheck

program-time: configure-python
	cmake --build --preset release -j $(JOBS) --target spmdcheck_python
	$(with_python) PYTHONPATH=build/release/python $$bin/python bench/rates/program_time.py

triton-time: configure-python
	cmake --build --preset release -j $(JOBS) --target spmdcheck_python
	$(with_python) PYTHONPATH=build/release/python $$bin/python bench/rates/triton_time.py

audit-time: configure-python
	cmake --build --preset release -j $(JOBS) --target spmdcheck_python
	$(with_python) PYTHONPATH=build/release/python $$bin/python bench/rates/audit_time.py 0 1 2

install: build
	cmake --install build/release --prefix "$(PREFIX)"
	if [ -e build/release/spmdcheck-fuzzer ]; then install build/release/spmdcheck-fuzzer "$(DESTDIR)$(PREFIX)/bin"; fi

# An older system lacks some of the second group, and still gets a program.
configure:
	@scripts/install-packages $(BUILD_PACKAGES)
	@scripts/install-packages $(BENCH_PACKAGES) || echo "bench and charts may be left out. They need: $(BENCH_PACKAGES)" >&2
	$(call configure,release)

configure-python:
	@scripts/install-packages $(BUILD_PACKAGES) $(BENCH_PACKAGES) $(TEST_PACKAGES)
	$(with_python) $(call configure,release) -DSPMDCHECK_PYTHON=ON -DPython_EXECUTABLE="$$bin/python"

clean:
	rm -rf build dist
