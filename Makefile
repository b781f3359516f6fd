# Each target does its own set-up, in .venv.
PYTHON ?= python3
BIN := .venv/bin
# Python compiles only the modules that are imported, which is far quicker than letting pip
# compile them all, provided that it may keep the result.
unexport PYTHONDONTWRITEBYTECODE
PIP_INSTALL := -m pip install --quiet --disable-pip-version-check --no-compile
INSTALL := $(BIN)/python $(PIP_INSTALL) -c constraints.txt
# There is a worker for each core, so each takes one thread.
PYTEST := OMP_NUM_THREADS=1 POLARS_MAX_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal
# Merely collecting these imports torch.
NEURAL_TESTS := tests/papers tests/models/neural tests/hosted/test_real_server.py
NEWEST := .venv/newest
NEWEST_TESTS := tests/api tests/methods tests/models --ignore tests/models/neural

.PHONY: demo test test-quick test-newest lint docs

demo: .venv/core-installed
	$(BIN)/evenhand demo --out evenhand-demo

test: .venv/dev-installed
	$(PYTEST)

test-quick: .venv/dev-installed
	$(PYTEST) -m 'not slow' $(addprefix --ignore ,$(NEURAL_TESTS))

# The core, without torch, on the newest Python and the newest releases that pyproject.toml allows.
# Python comes from conda-forge. Without micromamba, pass PYTHON= with the newest that you have.
# Hypothesis warns of its own random generator on Python 3.15, so that warning is let through.
test-newest:
	rm -rf $(NEWEST)
	if command -v micromamba >/dev/null; \
	then micromamba create --quiet --yes --prefix "$(CURDIR)/$(NEWEST)" -c conda-forge python pip; \
	else $(PYTHON) -m venv $(NEWEST); fi
	$(NEWEST)/bin/python $(PIP_INSTALL) --only-binary :all: \
		-e . fairlearn hypothesis numpydoc pandas pyarrow pytest
	$(NEWEST)/bin/python --version
	OMP_NUM_THREADS=1 $(NEWEST)/bin/python -m pytest --quiet $(NEWEST_TESTS) \
		-W error -W 'ignore:The baseline was kept:UserWarning' \
		-W 'ignore:It looks like `register_random`'

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/dev-installed
	$(BIN)/python docs/build_api.py
	$(BIN)/python docs/build_picture.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/core-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	touch $@

.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) 'pip>=25.1'
	$(INSTALL) -e '.[delta,hosted,neural,ray,serve]' --group dev
	touch $@ .venv/core-installed
