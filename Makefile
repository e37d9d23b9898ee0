PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test examples lint docs bench differential

demo: .venv/demo-ready
	@$(BIN)/turnflow demo

# Most tests wait on hook processes, so more workers than cores pay off. Many start turnflow or pytest
# anew, and each would compile its modules again where PYTHONDONTWRITEBYTECODE is set.
# The plugins are named, since each worker would rewrite the whole package of one that pytest finds itself.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 4 --dist worksteal \
	--disable-plugin-autoload -p xdist -p hypothesispytest -p turnflow

test: .venv/dev-ready
	$(BIN)/python -m compileall -q -j 0 turnflow
	$(PYTEST) -m 'not example'

examples: .venv/dev-ready
	$(PYTEST) -m example tests/docs tests/notebooks

lint: .venv/dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/dev-ready
	$(BIN)/python -m tests.docs.generated
	$(BIN)/python -m tests.notebooks.test_notebooks

# The options count only on make's command line, since shells often export names such as HOST.
option = $(if $(filter command line,$(origin $(1))),--$(2) '$($(1))')

bench: .venv/dev-ready
	$(BIN)/python -m compileall -q turnflow
	$(BIN)/python -m tests.bench $(call option,REAL,real) $(ARGS)

# Nothing writes bytecode under loopback-only, and each session starts turnflow anew.
differential: .venv/dev-ready
	$(BIN)/python -m compileall -q turnflow tests/conformance
	tests/conformance/loopback-only $(BIN)/python -m tests.differential \
		$(call option,HOST,host) $(call option,BINARY,binary) $(call option,RUN_AS,user) \
		$(call option,SESSIONS,sessions) $(call option,SEED,seed) $(call option,JOBS,jobs) \
		$(call option,OUTPUT,output) $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/demo-ready: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --disable-pip-version-check -e .
	@touch $@

.venv/dev-ready: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q --disable-pip-version-check -e '.[dev]'
	@touch $@ .venv/demo-ready
