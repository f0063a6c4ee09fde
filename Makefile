PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# A file's tests share an app or a cluster, so they stay in one process. Each takes up to 4 GB.
PYTEST := $(BIN)/pytest --numprocesses logical --maxprocesses 4 --dist loadfile
# The same versions on every platform and Python where that can be, so that users get what was tested.
PIN := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --fork-strategy fewest \
	--no-annotate --custom-compile-command "make pins"

.PHONY: run test test-slow lint pins screenshots

run: $(VENV)/.installed
	$(BIN)/anvil-eval app

test: lint .test-weights/.fetched $(VENV)/.browser
	$(PYTEST)

test-slow: $(VENV)/.installed-dev .test-weights/.fetched $(VENV)/.browser
	$(PYTEST) -m slow

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# With the tests' copy of AlexNet, the pictures have LPIPS whether or not it can be downloaded.
screenshots: $(VENV)/.installed-dev .test-weights/.fetched $(VENV)/.browser
	TORCH_HOME=.test-weights/torch $(BIN)/python -m docs.screenshots

# Versions that still fit pyproject.toml stay, unless you run `make pins UPGRADE=1`.
pins: | $(BIN)/python
	$(BIN)/pip install --quiet --constraint requirements-dev.txt uv
	$(PIN) pyproject.toml --all-extras $(if $(UPGRADE),--upgrade) -o requirements-dev.txt
	echo "-e ." | $(PIN) - --constraint requirements-dev.txt -o requirements.txt

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))' || \
		{ echo "Python 3.11 to 3.14 is needed. Name one, as in: make run PYTHON=python3.13"; exit 1; }
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml requirements.txt | $(BIN)/python
	$(BIN)/pip install --no-deps -r requirements.txt
	touch $@

$(VENV)/.installed-dev: requirements-dev.txt $(VENV)/.installed
	$(BIN)/pip install --no-deps -r requirements-dev.txt
	touch $@

$(VENV)/.browser: | $(VENV)/.installed-dev
	command -v chromium || $(BIN)/playwright install chromium
	touch $@

.test-weights/.fetched: tests/third_party_weights.py | $(VENV)/.installed-dev
	$(BIN)/python tests/third_party_weights.py
	touch $@
