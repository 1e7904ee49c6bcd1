PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-slow lint benchmark notebooks

$(VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.with-%: $(VENV)/.installed
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@

demo: $(VENV)/.with-exact
	mkdir -p build
	$(BIN)/varspace fit problems/wave.csv --activation gelu --out build/fit.json --plot build/fit.png
	$(BIN)/varspace verify build/fit.json --exact

lint: $(VENV)/.with-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2

test-slow: $(VENV)/.with-test $(VENV)/.with-torch
	$(BIN)/pytest -m slow --numprocesses 2

benchmark: $(VENV)/.with-test
	$(BIN)/python benchmarks/run.py

notebooks: $(VENV)/.with-notebooks
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python notebooks/execute.py notebooks/*.ipynb
