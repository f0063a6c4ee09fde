PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-slow lint

run: .venv/.installed
	$(BIN)/anvil-eval app

test: lint .test-weights/.fetched .venv/.browser
	$(BIN)/pytest

test-slow: .venv/.installed-dev .test-weights/.fetched .venv/.browser
	$(BIN)/pytest -m slow

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -r requirements.txt
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -e ".[dev]"
	touch $@ .venv/.installed

.venv/.browser: | .venv/.installed-dev
	command -v chromium || $(BIN)/playwright install chromium
	touch $@

.test-weights/.fetched: tests/third_party_weights.py | .venv/.installed-dev
	$(BIN)/python tests/third_party_weights.py
	touch $@
