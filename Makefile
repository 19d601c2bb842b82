# Each target sets up .venv itself, with no more than it needs.

ifeq ($(OS),Windows_NT)
PYTHON ?= python
BIN := .venv/Scripts
else
PYTHON ?= python3
BIN := .venv/bin
endif

INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --editable
BIKESHARE := examples/bikeshare.csv "bikers ~ mnth + C(hr) + workingday + temp + weathersit"

.PHONY: demo test lint

demo: .venv/base-installed
	$(BIN)/linkfit fit $(BIKESHARE) --family poisson

test: .venv/dev-installed
	$(BIN)/python -m pytest -n 2

lint: .venv/dev-installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/pyvenv.cfg:
	$(PYTHON) -m venv .venv

.venv/base-installed: pyproject.toml | .venv/pyvenv.cfg
	$(INSTALL) .
	@echo done > $@

.venv/dev-installed: pyproject.toml | .venv/pyvenv.cfg
	$(INSTALL) ".[dev]"
	@echo done > $@
