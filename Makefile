PYTHON ?= python3
BIN := .venv/bin
# This environment's Jupyter kernel, not one that the user has installed globally.
export JUPYTER_PREFER_ENV_PATH := 1
# A saved slider becomes its picture, so that a reopened notebook shows it.
KEEP_PICTURES := --FileContentsManager.pre_save_hook=workbook.display.saving.keep_pictures
# These run whole, since a slow cell leans on the cells above it.
WITH_SLOW_CELLS = $(shell grep -lE '^ +"slow",?$$' notebooks/*.ipynb)

.PHONY: lab test test-slow test-colab test-conda gpu test-browser headers lint notebooks handout site bench browser

lab: .venv/installed
	$(BIN)/python -m jupyterlab notebooks/00_start_here.ipynb $(KEEP_PICTURES) $(OPTIONS)

test: .venv/installed
	$(BIN)/python -m pytest --nbval -n auto --maxprocesses 4 --dist loadfile -m "not slow" tests notebooks $(OPTIONS)

test-slow: .venv/installed
	$(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile -m slow tests $(OPTIONS)
	$(BIN)/python -m pytest --nbval -n auto --maxprocesses 4 --dist loadfile $(WITH_SLOW_CELLS) $(OPTIONS)

test-browser: browser
	$(BIN)/python -m pytest tests/browser/test_*.py $(OPTIONS)

test-colab: .venv/installed
	$(BIN)/python -m pytest tests/colab/test_colab.py $(OPTIONS)

test-conda:
	micromamba create --yes --quiet --prefix "$(CURDIR)/.conda" --file environment.yml
	micromamba run --prefix "$(CURDIR)/.conda" python -m pytest --nbval notebooks $(OPTIONS)

gpu: .venv/installed
	$(BIN)/python -m benchmarks.card gpu-report.md

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

notebooks: .venv/installed
	$(BIN)/python tools/regenerate.py

handout: .venv/installed
	$(BIN)/python -m workbook handout handout

site: .venv/installed
	$(BIN)/python tools/build_site.py site

bench: browser
	$(BIN)/python -m benchmarks $(ONLY)

headers: .venv/installed
	$(BIN)/python -m pip install -r requirements.txt --editable ".[cuda-headers]"

# The system's Chromium if there is one, else Playwright's own.
browser: .venv/installed-dev
	@command -v chromium >/dev/null || command -v chromium-browser >/dev/null || $(BIN)/playwright install chromium

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or newer is needed: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -r requirements.txt
	$(BIN)/python -m pip install --no-deps --editable .
	touch $@

.venv/installed-dev: .venv/installed requirements-dev.txt
	$(BIN)/python -m pip install -r requirements.txt -r requirements-dev.txt
	touch $@
