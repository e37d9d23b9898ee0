PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint docs bench

demo: .venv/demo-ready
	@$(BIN)/turnflow demo

# Most tests wait on hook processes, so more workers than cores pay off.
test: .venv/dev-ready
	$(BIN)/pytest -q -n 4

lint: .venv/dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/dev-ready
	$(BIN)/python -m tests.docs.generated
	$(BIN)/python -m tests.notebooks.test_notebooks

bench: .venv/dev-ready
	$(BIN)/python -m compileall -q turnflow
	$(BIN)/python -m tests.bench

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo-ready: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --disable-pip-version-check -e .
	@touch $@

.venv/dev-ready: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --disable-pip-version-check -e '.[dev]'
	@touch $@ .venv/demo-ready
