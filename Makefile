# Every target makes its own environment, with only Python and make to start from.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
PYTEST = -m pytest -q -n 2 --dist loadgroup
# One thread for each test process. Tests of threading ask for more themselves.
SERIAL = OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1

.PHONY: demo test lint docs bench test-bounds test-oldest test-package clean

demo: $(VENV)/.has-demo
	$(BIN)/python examples/demo.py

test: $(VENV)/.has-test
	$(SERIAL) $(BIN)/python $(PYTEST)

lint: $(VENV)/.has-test $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Runs every example too.
docs: $(VENV)/.has-docs
	$(BIN)/sphinx-build -W --keep-going -q docs docs/_build

# For example: make bench SUITES="selection_speed --save"
bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(SUITES)

# numba does not key its cache on bounds checking, so this gets a cache of its own.
test-bounds: $(VENV)/.has-test
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR=$(CURDIR)/build/bounds $(SERIAL) $(BIN)/python $(PYTEST)

# pip cannot resolve to lower bounds, and uv can.
test-oldest: $(VENV)/.has-release
	$(BIN)/uv venv -q --clear --python $(BIN)/python build/oldest
	$(BIN)/uv pip install -q --python build/oldest --resolution lowest-direct -e ".[test]"
	NUMBA_CACHE_DIR=$(CURDIR)/build/oldest/cache $(SERIAL) build/oldest/bin/python $(PYTEST)

test-package: $(VENV)/.has-release
	rm -rf dist
	$(BIN)/python -m build
	bash tests/installed/run.sh $(abspath $(BIN))/python

clean:
	rm -rf build dist docs/_build docs/gallery

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
