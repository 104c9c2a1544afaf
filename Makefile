PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

# pip compiles the modules of an ordinary install, but not those of an editable one.
install = $(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$1]' \
	&& $(BIN)/python -m compileall -q orchestrator

.PHONY: all test lint lint-workflows bench

all: $(VENV)/.installed
	$(BIN)/orch build --all-targets

test: $(VENV)/.installed-test
	$(BIN)/pytest -n auto $(if $(SLOW),,-m 'not slow') $(ARGS)

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lint-workflows: $(VENV)/.installed-lint
	$(BIN)/zizmor --offline --strict-collection --quiet .github
	.ci/actionlint $(VENV)/actionlint

bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks $(ARGS)

# pip and not python: a `venv` that fails halfway leaves python behind.
$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(call install,wasm)
	@touch $@

# Each goal installs only the extra of its own name.
$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(call install,$*)
	@touch $@

# The goals share one virtual environment, and two pips in it would collide.
.NOTPARALLEL:
