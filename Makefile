PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo serve test examples fuzz lint bench install

demo: $(INSTALLED)
	$(BIN)/kitecast demo

serve: $(INSTALLED)
	$(BIN)/kitecast serve

test: $(INSTALLED)
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

examples: $(INSTALLED)
	$(BIN)/pytest -n auto --maxprocesses 4 tests/docs/check_examples.py

fuzz: $(INSTALLED)
	$(BIN)/python -m tests.check_openapi

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# make bench [ONLY="growth serving"] [DATA=folder]
bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ONLY) $(if $(DATA),--data "$(DATA)")

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Kitecast needs Python 3.11 or later: make PYTHON=python3.11")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	touch $@
