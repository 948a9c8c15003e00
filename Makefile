PYTHON ?= python3
SCRIPTS := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
BIN := .venv/$(SCRIPTS)
PYTEST := -m pytest -q -n auto --dist worksteal

.PHONY: demo test test-full test-newest lint docs bench bench-memory check-capi

demo: .venv/with-demo
	$(BIN)/python examples/demo.py

# The tests run on every core, so threads that spin while they wait would only slow them.
test test-full test-newest: export OPENBLAS_NUM_THREADS = 1
test test-full test-newest: export OMP_WAIT_POLICY = PASSIVE

test: .venv/with-test
	$(BIN)/duckstat warm
	$(BIN)/python $(PYTEST)

# The slow sweeps, which `make test` leaves out.
test-full: .venv/with-test
	$(BIN)/python $(PYTEST) -m full

# Every test, in a new environment with the newest libraries that a Python allows: make test-newest PYTHON=python3.14
test-newest:
	$(PYTHON) -m venv --clear build/newest
	build/newest/$(SCRIPTS)/python -m pip install --quiet --editable ".[test,boost]"
	build/newest/$(SCRIPTS)/duckstat warm
	build/newest/$(SCRIPTS)/python $(PYTEST) -m ''

lint: .venv/with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/with-test
	$(BIN)/python -m docs.generate

bench: .venv/with-bench
	$(BIN)/python -m benchmarks $(ONLY)

bench-memory: .venv/with-test
	$(BIN)/python -m benchmarks.memory $(ONLY)

check-capi: .venv/with-demo
	$(BIN)/python .ci/check_capi.py $(HEADER)

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

# Each target installs only the extras that it needs. The demo needs none.
.venv/with-%: pyproject.toml | .venv/pyvenv.cfg
	$(BIN)/python -m pip install --quiet $(PIP_OPTIONS) --editable ".$(if $(filter demo,$*),,[$*,boost])"
	@touch $@
