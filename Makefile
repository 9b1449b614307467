# Every target installs what it lacks. docs/contributing.md describes them.

BUILD ?= build
JOBS ?= $(shell getconf _NPROCESSORS_ONLN)
# Further CMake options, such as -DSANKAN_WERROR=ON.
OPTIONS ?=
MODEL ?= prism-ml/Ternary-Bonsai-2-2B-gguf
PROMPT ?= Why do bonsai trees stay small? Answer in two sentences.
export PROMPT

FALLBACK_MODEL := HuggingFaceTB/SmolLM2-135M-Instruct
VENV := .venv
CONFIGURE = CMAKE_GENERATOR=Ninja cmake -S . -B $(BUILD) --log-level=WARNING $(OPTIONS)
PYTEST = SANKAN_BUILD=$(BUILD) $(VENV)/bin/pytest -q
C_FILES = $(shell find include src tests tools -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh' \
	-o -name '*.cpp')

.NOTPARALLEL:
.PHONY: all run test test-full test-sanitized test-programs lint format clean

all:
	@scripts/install-packages build
	@test -f $(BUILD)/compile_commands.json -a -z '$(OPTIONS)' || $(CONFIGURE)
	cmake --build $(BUILD) -j $(JOBS) --target sankan

run: all
	@model='$(MODEL)'; \
	if ! $(BUILD)/sankan pull "$$model" >/dev/null; then \
		[ '$(origin MODEL)' = file ] || exit 1; \
		echo "Cannot get $$model; going on with $(FALLBACK_MODEL), a tiny model that is no Bonsai." >&2; \
		model=$(FALLBACK_MODEL); \
	fi; \
	$(BUILD)/sankan run -hf "$$model" -p "$$PROMPT" </dev/null

test-programs:
	@scripts/install-packages build test
	$(CONFIGURE) -DSANKAN_TESTS=ON
	cmake --build $(BUILD) -j $(JOBS)

test: test-programs $(VENV)/requirements.txt
	ctest --test-dir $(BUILD) -j $(JOBS) --output-on-failure
	$(PYTEST) -n $(JOBS) --dist loadfile -m 'not full'

test-full: test $(VENV)/requirements-full.txt
	$(PYTEST) -m full

test-sanitized:
	$(MAKE) test BUILD=$(BUILD)-sanitized OPTIONS='$(OPTIONS) -DSANKAN_SANITIZE=address,undefined'

# Homebrew keeps clang-tidy off the path.
lint format: export PATH := $(PATH):/opt/homebrew/opt/llvm/bin:/usr/local/opt/llvm/bin

lint: test-programs $(VENV)/requirements.txt
	@scripts/install-packages lint
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/ruff check .
	$(VENV)/bin/mypy
	shellcheck .ci/run scripts/install-packages
	@echo clang-format --dry-run --Werror; clang-format --dry-run --Werror $(C_FILES)
	run-clang-tidy -p $(BUILD) -j $(JOBS) -quiet '/(src|tests)/.*\.c$$' >$(BUILD)/tidy.log 2>&1 || \
		{ grep -v -E 'clang-tidy.* -p=|warnings? generated' $(BUILD)/tidy.log; exit 1; }

format: $(VENV)/requirements.txt
	@scripts/install-packages lint
	$(VENV)/bin/ruff format .
	@clang-format -i $(C_FILES)

# The copy of a list records that it has been installed.
$(VENV)/%.txt: scripts/%.txt
	@scripts/install-packages python
	test -x $(VENV)/bin/pip || python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	@cp $< $@

clean:
	rm -rf $(BUILD) $(BUILD)-sanitized
