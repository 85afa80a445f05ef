# Each target makes the environment that it needs.
PYTHON ?= python3
BIN := .venv/bin
PEERS := .venv-peers/bin/python
# The demo is timed on real rows where they are present, and else on its simulated cohort.
DEMO := $(if $(wildcard ../shared/data),--study ../shared/studies/brfss.toml --data ../shared/data/brfss_2000.csv)
INSTALL := -m pip install --quiet --disable-pip-version-check

.PHONY: demo test lint bench accuracy install

demo: install
	$(BIN)/veilband demo

install: .venv/all

test: .venv/dev
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports

bench: .venv/dev .venv-peers/ready
	$(BIN)/python -m benchmarks.library --peers $(PEERS)
	$(BIN)/python -m benchmarks.services
	$(BIN)/python -m benchmarks.demo $(DEMO)
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.exports
	$(BIN)/python -m benchmarks.archive

accuracy: .venv/dev .venv-peers/ready
	$(BIN)/python -m benchmarks.accuracy --peers $(PEERS)

.venv/all .venv/dev: pyproject.toml constraints.txt
	@test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) --constraint constraints.txt --editable '.[$(@F)]'
	@touch .venv/all $@

.venv-peers/ready: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	$(PEERS) $(INSTALL) --requirement $<
	@touch $@
