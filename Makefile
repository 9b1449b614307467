# Every target installs what it lacks. docs/contributing.md describes them.

BUILD ?= build
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
# Further CMake options, such as -DSANKAN_WERROR=ON.
OPTIONS ?=
MODEL ?= prism-ml/Ternary-Bonsai-2-2B-gguf
PROMPT ?= Why do bonsai trees stay small? Answer in two sentences.
export PROMPT
# Arguments of tools/bench.py, such as suites and peers.
BENCH ?=
# Arguments of tests/fuzzing.py, such as jobs.
FUZZ ?= --seconds 600
# Arguments of tests/server/soak.py.
SOAK ?= --seconds 1800
# The back end for `make test-gpu`.
DEVICE ?= cuda
PREFIX ?= /usr/local
# Which Python tests `make test` runs.
MARKS ?= not full and not pip

FALLBACK_MODEL := HuggingFaceTB/SmolLM2-135M-Instruct
VENV := .venv
CONFIGURE = CMAKE_GENERATOR=Ninja cmake -S . -B $(BUILD) --log-level=WARNING
ARM := $(BUILD)-arm
# Between them: ternary and 1-bit weights, rotated and not, DeltaNet, and deep attention.
ARM_CASES := hybrid-q2-legacy unrotated-q1 dense-tq1
ARM_SANKAN := qemu-aarch64 -cpu max -L $(ARM)/root $(ARM)/sankan
ARM_TESTS := test_project test_attention test_deltanet test_best test_tower_operations
PYTEST = SANKAN_BUILD=$(BUILD) $(VENV)/bin/pytest -q
# With relative paths in ccache, the builds that pip makes elsewhere find these objects.
export CCACHE_BASEDIR := $(CURDIR)
PYTHON_OPTIONS = -DSANKAN_PYTHON=ON -DPython_EXECUTABLE=$(abspath $(VENV))/bin/python
TEST_OPTIONS = -DSANKAN_TESTS=ON $(PYTHON_OPTIONS) -DCMAKE_C_COMPILER_LAUNCHER=ccache
# Python cannot load a sanitized library, and nvcc's output has nothing to sanitize.
SANITIZED_OPTIONS = -DSANKAN_SANITIZE=address,undefined -DSANKAN_PYTHON=OFF -DSANKAN_CUDA=OFF
# The tests in which threads meet.
THREAD_UNITS := test_pool test_prompt_threads
THREAD_FILES := test_engine test_reuse test_saved server/test_limits server/test_images \
	server/test_soak
THREAD_WORDS := cancelled or closing or outlive or together or between_the_steps or \
	survives_a_restart or overload or sigterm or long_wait or go_on_while or soak
SERVER_PROGRAM = SANKAN_BUILD=$(BUILD) PYTHONPATH=tools:tests $(VENV)/bin/python -m
C_FILES = $(shell find include src tests tools -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh' \
	-o -name '*.[ch]pp')
JS_FILES = $(wildcard web/*.js)

.NOTPARALLEL:
.PHONY: all run install deb wheel test test-native test-arm test-pip test-full test-gpu \
	test-cooperative test-sanitized test-fuzz test-threads test-programs fuzz soak bench \
	bench-scaling lint format clean

all:
	@scripts/install-packages build
	@test -f $(BUILD)/compile_commands.json -a -z '$(OPTIONS)' || $(CONFIGURE) $(OPTIONS)
	cmake --build $(BUILD) -j $(JOBS) --target installable

run: all
	@model='$(MODEL)'; \
	if ! $(BUILD)/sankan pull "$$model" >/dev/null; then \
		[ '$(origin MODEL)' = file ] || exit 1; \
		echo "Cannot get $$model; going on with $(FALLBACK_MODEL), a tiny model that is no Bonsai." >&2; \
		model=$(FALLBACK_MODEL); \
	fi; \
	$(BUILD)/sankan run -hf "$$model" -p "$$PROMPT" </dev/null

install: all
	cmake --install $(BUILD) --prefix $(PREFIX)

deb: all
	@scripts/install-packages deb
	cpack --config $(BUILD)/CPackConfig.cmake -B $(BUILD)/deb
	@mkdir -p dist
	mv $(BUILD)/deb/*.deb dist/

wheel: $(VENV)/requirements.txt
	@scripts/install-packages build
	CMAKE_ARGS='$(OPTIONS)' $(VENV)/bin/python packaging/make_wheel.py dist

test-programs: $(VENV)/requirements.txt
	@scripts/install-packages build test deb
	$(CONFIGURE) $(TEST_OPTIONS) $(OPTIONS)
	cmake --build $(BUILD) -j $(JOBS)

test: test-native test-arm

# Tests spend a fifth of their time waiting, which one more worker fills.
test-native: test-programs
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure
	$(PYTEST) -n $$(($(JOBS) + 1)) --dist loadfile --no-loadscope-reorder -m '$(MARKS)'

# The NEON tier under emulation. Its libraries come from Debian's archive.
test-arm: $(VENV)/requirements.txt
ifeq ($(shell uname -m)$(shell grep -sx ID=debian /etc/os-release),x86_64ID=debian)
	@scripts/install-packages build arm
	@cmp -s scripts/install-packages $(ARM)/root/list || scripts/arm-libraries $(ARM)/root
	CMAKE_GENERATOR=Ninja cmake -S . -B $(ARM) --log-level=WARNING --toolchain scripts/arm.cmake \
		$(OPTIONS) -DSANKAN_TESTS=ON
	cmake --build $(ARM) -j $(JOBS) --target sankan $(ARM_TESTS)
	ctest --test-dir $(ARM) -j $(JOBS) --output-on-failure -R "^($$(echo $(ARM_TESTS) | tr ' ' '|'))$$"
	$(VENV)/bin/python tools/check_conformance.py tests/conformance --cache $(ARM)/models \
		$(ARM_CASES:%=--only %) \
		--command '$(ARM_SANKAN) logits --cpu-tier neon -m MODEL --tokens FILE -o OUT'
else
	@echo "Skipping the emulated Arm tests, which need Debian on x86-64."
endif

test-pip: test-programs
	$(PYTEST) -m pip

test-full: test test-threads $(VENV)/requirements-full.txt
	$(PYTEST) -m 'full or pip'

# Every check and benchmark of a GPU back end, on this machine's GPU.
test-gpu: test-programs
	$(VENV)/bin/python tools/check_gpu.py --build $(BUILD) --device $(DEVICE)

# Debian 12's glslc, Vulkan headers and lavapipe are from before cooperative matrices.
test-cooperative: NEWER = $(abspath $(BUILD))-cooperative
test-cooperative: $(VENV)/requirements.txt
	test -d $(NEWER)/tools || micromamba create -q -y -p $(NEWER)/tools -c conda-forge \
		mesa-lavapipe shaderc libvulkan-headers
	$(MAKE) test-programs BUILD=$(NEWER)/build OPTIONS='-DSANKAN_CUDA=OFF \
		-DSANKAN_GLSLC=$(NEWER)/tools/bin/glslc -DSANKAN_VULKAN_HEADERS=$(NEWER)/tools/include'
	SANKAN_LAVAPIPE=$$(echo $(NEWER)/tools/share/vulkan/icd.d/lvp_icd.*.json) \
		SANKAN_BUILD=$(NEWER)/build $(VENV)/bin/pytest -q tests/test_vulkan.py -k cooperative

test-sanitized:
	$(MAKE) test-native BUILD=$(BUILD)-sanitized OPTIONS='$(OPTIONS) $(SANITIZED_OPTIONS)' \
		MARKS='($(MARKS)) and not long'

test-threads: $(VENV)/requirements.txt
	@scripts/install-packages build test
	CMAKE_GENERATOR=Ninja cmake -S . -B $(BUILD)-threads --log-level=WARNING $(TEST_OPTIONS) \
		$(OPTIONS) -DSANKAN_SANITIZE=thread -DSANKAN_PYTHON=OFF -DSANKAN_CUDA=OFF -DSANKAN_VULKAN=OFF
	cmake --build $(BUILD)-threads -j $(JOBS) --target sankan scripted_server run_requests \
		scripted_requests $(THREAD_UNITS)
	for unit in $(THREAD_UNITS); do $(BUILD)-threads/tests/$$unit || exit 1; done
	SANKAN_BUILD=$(BUILD)-threads $(VENV)/bin/pytest -q $(THREAD_FILES:%=tests/%.py) \
		-k '$(THREAD_WORDS)'

soak: all $(VENV)/requirements.txt
	$(SERVER_PROGRAM) server.soak $(SOAK)

bench-scaling: all $(VENV)/requirements.txt
	$(SERVER_PROGRAM) server.scaling

test-fuzz:
	$(MAKE) fuzz FUZZ=

fuzz: $(VENV)/requirements.txt
	@scripts/install-packages build fuzz
	CMAKE_GENERATOR=Ninja cmake -S . -B $(BUILD)-fuzz --log-level=WARNING -DCMAKE_C_COMPILER=clang \
		$(SANITIZED_OPTIONS) -DSANKAN_VULKAN=OFF -DSANKAN_FUZZ=ON $(OPTIONS)
	cmake --build $(BUILD)-fuzz -j $(JOBS) --target fuzzers
	PYTHONPATH=tools $(VENV)/bin/python tests/fuzzing.py --build $(BUILD)-fuzz --jobs $(JOBS) $(FUZZ)

bench: all $(VENV)/requirements.txt
	$(CONFIGURE) $(PYTHON_OPTIONS)
	cmake --build $(BUILD) --target read_bandwidth simulate_drafts python_package
	$(VENV)/bin/python tools/bench.py --build $(BUILD) $(BENCH)

# Homebrew keeps clang-tidy off the path.
lint format: export PATH := $(PATH):/opt/homebrew/opt/llvm/bin:/usr/local/opt/llvm/bin

lint: test-programs
	@scripts/install-packages lint
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy
	shellcheck .ci/run scripts/install-packages scripts/arm-libraries
	@echo clang-format --dry-run --Werror; clang-format --dry-run --Werror $(C_FILES) $(JS_FILES)
	run-clang-tidy -p $(BUILD) -j $(JOBS) -quiet '/(src|tests|tools)/.*\.c$$' >$(BUILD)/tidy.log 2>&1 || \
		{ grep 'error:' $(BUILD)/tidy.log | sort -u; echo 'More in $(BUILD)/tidy.log'; exit 1; }

format: $(VENV)/requirements.txt
	@scripts/install-packages lint
	$(VENV)/bin/ruff format .
	@clang-format -i $(C_FILES) $(JS_FILES)

# The copy of a list records that it has been installed.
$(VENV)/%.txt: scripts/%.txt
	@scripts/install-packages python
	test -x $(VENV)/bin/pip || python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	@cp $< $@

clean:
	rm -rf $(BUILD) $(BUILD)-sanitized $(BUILD)-threads $(BUILD)-fuzz $(BUILD)-cooperative $(ARM) dist
