# Each target first installs what it needs: system packages, and Python's into .venv.
#
#   make            builds the libraries, the command and the Python package into build/
#   make demo       compiles a sentence encoder and runs it
#   make test       runs the C++ and Python tests
#   make test-full  adds more cases, the sanitizers, the benchmark suite and the ways to install
#   make test-threads  runs many callers of one model under ThreadSanitizer
#   make test-zoo   holds published and exported models against ONNX Runtime
#   make test-ray   runs the Ray example on a local cluster, and kills its workers
#   make test-tensorrt, make test-tensorrt-builds: see docs/tensorrt.md
#   make wheel      builds a manylinux wheel into dist/
#   make fuzz       runs libFuzzer under the sanitizers on each of FUZZERS, for FUZZ_SECONDS
#   make lint       checks formatting, C++ and Python
#   make format     formats all code
#   make docs       writes the list of operators

PYTHON ?= python3
JOBS ?= $(shell nproc)
# Folders of tests/ to run under the sanitizers; all of them if it is empty.
SANITIZED ?=
FUZZ_SECONDS ?= 1200
FUZZERS ?= lir lsm onnx

BIN := $(CURDIR)/.venv/bin
RUN := PYTHONPATH=$(CURDIR)/build/python $(BIN)/python
CONFIGURE := cmake -G Ninja -DLISSOM_TESTS=ON -DPython_EXECUTABLE=$(BIN)/python
CTEST := ctest --output-on-failure --no-tests=error --parallel $(JOBS)
OLDEST := $(CURDIR)/build/oldest-onnxruntime
FILES := git ls-files -z --cached --others --exclude-standard --

# Lets checkouts in different folders share one cache.
export CCACHE_BASEDIR := $(CURDIR)
export CCACHE_NOHASHDIR := true

.PHONY: all demo test test-sanitized test-threads test-suite test-zoo test-install test-full wheel fuzz lint format docs packages photographs
.NOTPARALLEL:

all: build/build.ninja
	cmake --build build --parallel $(JOBS)

demo: build/build.ninja
	cmake --build build --parallel $(JOBS) --target python_module
	$(RUN) examples/demo.py

test: all build/oldest-onnxruntime
	$(CTEST) --test-dir build
	$(RUN) -m pytest
	LISSOM_TEST_HOST=$$(echo $(OLDEST)/onnxruntime/capi/libonnxruntime.so.*) build/tests/test_ort
	PYTHONPATH=$(CURDIR)/build/python:$(OLDEST) $(BIN)/python -m pytest tests/python/test_plugin*.py

build/oldest-onnxruntime: pyproject.toml .venv/pip.ready
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --target $@ --group oldest-onnxruntime
	touch $@

test-full: export LISSOM_RANDOM_GRAPHS := 300
test-full: export LISSOM_PLUGIN_NODE_STEP := 1
test-full: test test-sanitized test-threads test-suite test-install test-ray

test-sanitized: build-sanitized/nvidia
	$(CONFIGURE) -B build-sanitized -DLISSOM_SANITIZE=address,undefined -DLISSOM_PYTHON=OFF
	cmake --build build-sanitized --parallel $(JOBS) $(SANITIZED:%=--target test_%)
	$(CTEST) --test-dir build-sanitized $(if $(SANITIZED),-R '^($(subst $() ,|,$(SANITIZED)))$$')

# Only the runtime is built anew. GCC 12's ThreadSanitizer cannot live with all random layouts.
test-threads: all
	$(CONFIGURE) -B build-threads -DLISSOM_SANITIZE=thread -DLISSOM_PYTHON=OFF
	cmake --build build-threads --parallel $(JOBS) --target test_stress
	build/bin/lissom compile tests/stress/model.lir -o build-threads/model.lsm
	setarch --addr-no-randomize build-threads/tests/stress/test_stress build-threads/model.lsm 10000

# The corpora stay in build-fuzz and grow. Without the stacks of allocations, a run is twice as fast.
fuzz: export ASAN_OPTIONS ?= malloc_context_size=0
fuzz: build/build.ninja
	@scripts/install-packages clang-19 libclang-rt-19-dev
	cmake --build build --parallel $(JOBS) --target python_module
	CXX=clang++-19 cmake -G Ninja -S tests/fuzz -B build-fuzz
	cmake --build build-fuzz --parallel $(JOBS) $(FUZZERS:%=--target fuzz_%)
	set -e; cd build-fuzz; for kind in $(FUZZERS); do \
	  PYTHONPATH=../build/python:../tests/python:../benchmarks $(BIN)/python ../tests/fuzz/seed.py $$kind .; \
	  ./fuzz_$$kind $$kind-corpus -dict=$$kind-dictionary -mutate_depth=3 -timeout=30 \
	    -entropic_scale_per_exec_time=1 -print_final_stats=1 -max_total_time=$(FUZZ_SECONDS); \
	done

test-suite: all .venv/suite.installed photographs
	$(RUN) benchmarks/compare.py --check-only
	$(RUN) -m pytest tests/zoo/test_stages.py tests/zoo/test_arena.py tests/zoo/test_many_callers.py \
	  tests/zoo/test_opencl_suite.py \
	  tests/zoo/test_offloaded.py tests/zoo/test_int8.py tests/zoo/test_suite_in_plugin.py \
	  tests/zoo/test_import_orders.py

photographs:
	@scripts/install-packages mate-backgrounds opencv-doc

test-zoo: all .venv/suite.installed build/zoo/exporters photographs
	@scripts/install-packages pocketsphinx-testdata
	$(RUN) -m pytest -s tests/zoo
	LISSOM_ZOO_PLUGIN=1 $(RUN) -m pytest -s tests/zoo/test_zoo.py

build/zoo/exporters: pyproject.toml .venv/pip.ready
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --target $@ --group exporters

# TENSORRT_HEADERS is a CMake list of folders, one for each family.
.PHONY: tensorrt-headers test-tensorrt test-tensorrt-builds
tensorrt-headers: build/build.ninja
	$(if $(TENSORRT_HEADERS),,$(error TENSORRT_HEADERS must name a folder of TensorRT's headers))
	cmake -B build '-DLISSOM_TENSORRT_INCLUDE_DIRS=$(TENSORRT_HEADERS)'

test-tensorrt: tensorrt-headers all .venv/suite.installed
	LISSOM_TEST_TENSORRT=installed $(RUN) -m pytest tests/python/test_tensorrt.py \
	  tests/tensorrt/test_models.py

TENSORRT_WHEELS := $(addprefix build/tensorrt-wheels/,rtx-1.6 rtx-1.7 lean-10 lean-11)
test-tensorrt-builds: tensorrt-headers all .venv/suite.installed $(TENSORRT_WHEELS)
	$(RUN) -m pytest tests/tensorrt

build/tensorrt-wheels/%: pyproject.toml .venv/pip.ready
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --target $@ --group tensorrt-$*
	touch $@

.PHONY: test-ray
test-ray: all .venv/ray.installed
	@scripts/install-packages iproute2
	$(RUN) -m pytest tests/cluster

# With the compiler that CMake picks, pip's builds find their objects in ccache.
test-install: .venv/dev.installed .venv/wheel.installed
	CXX=c++ $(BIN)/python -m pytest tests/install

# So does this, since its folder lies beside build/.
wheel: .venv/wheel.installed
	rm -rf build-wheel
	CXX=$${CXX:-c++} $(BIN)/python -m pip wheel --no-deps --wheel-dir build-wheel/dist \
	  --config-settings=build-dir=build-wheel .
	PATH="$(BIN):$$PATH" $(BIN)/auditwheel repair --wheel-dir dist build-wheel/dist/*.whl

# clang-tidy reads generated headers, so it comes after the build.
lint: all
	$(FILES) '*.h' '*.c' '*.cpp' | xargs -0 $(BIN)/clang-format --dry-run --Werror
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(FILES) '*.c' '*.cpp' | xargs -0 -n 1 -P $(JOBS) $(BIN)/clang-tidy -p build --quiet

format: .venv/dev.installed
	$(FILES) '*.h' '*.c' '*.cpp' | xargs -0 $(BIN)/clang-format -i
	$(BIN)/ruff check --select I --fix
	$(BIN)/ruff format

docs: build/build.ninja
	cmake --build build --parallel $(JOBS) --target test_onnx
	LISSOM_WRITE_DOCS=1 build/tests/test_onnx --gtest_filter='Docs.*'

packages:
	@scripts/install-packages

# Dependency groups need pip 25.1.
.venv/pip.ready: | packages
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	touch $@

.venv/%.installed: pyproject.toml .venv/pip.ready | packages
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

# The compiler and the tests look for NVIDIA's wheels beside their own folders, as in site-packages.
build/nvidia build-sanitized/nvidia: .venv/dev.installed
	mkdir -p $(@D)
	ln -sfn $(CURDIR)/.venv/lib/python*/site-packages/nvidia $@

build/build.ninja: .venv/dev.installed | build/nvidia
	$(CONFIGURE) -B build
	touch $@
