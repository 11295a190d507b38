# Each target sets up what it needs in .venv.
PYTHON ?= python3
MINUTES ?= 10
BIN := .venv/bin
KERNELS := setup.py $(shell find src -name '*.pyx' -o -name '*.pxi' -o -name '*.hpp')

.PHONY: demo test fuzz lint bench docs sanitize

demo: .venv/with-sklearn .venv/built
	$(BIN)/python examples/demo.py

# Two processes share the cores, so their idle threads must sleep. ARGS="-n 0" runs just one.
test: .venv/with-test .venv/built
	OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -q -n 2 --dist worksteal $(ARGS)

# MINUTES on each instruction set. ARGS="--seed 1000000" tries other networks.
fuzz: .venv/with-test .venv/built
	$(BIN)/python tests/fuzz.py --minutes $(MINUTES) $(ARGS)

lint: .venv/with-lint .venv/with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PATH=$(BIN):$$PATH cython-lint $(filter %.pyx %.pxi,$(KERNELS))
	$(BIN)/mypy

bench: .venv/with-bench .venv/built
	$(BIN)/python -m pytest -q bench $(ARGS)

docs: .venv/with-docs
	$(BIN)/mkdocs build --strict

sanitize: .venv/with-test
	tools/sanitize.sh

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Python files are used in place, so only a kernel's edit compiles anything.
.venv/built: $(KERNELS) pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

# With the package installed, asking for an extra by name fetches just its dependencies.
.venv/with-%: pyproject.toml | .venv/built
	$(BIN)/pip install -q "hyperkernels[$*]"
	touch $@
