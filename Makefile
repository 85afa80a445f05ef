# Each target makes the environment that it needs.
PYTHON ?= python3
BIN := .venv/bin
PEERS := .venv-peers/bin/python
# The demo is timed on real rows where they are present, and else on its simulated cohort.
DEMO := $(if $(wildcard ../shared/data),--study ../shared/studies/brfss.toml --data ../shared/data/brfss_2000.csv)
NODE := node_modules/.package-lock.json
INSTALL := -m pip install --quiet --disable-pip-version-check

.PHONY: demo page test lint bench accuracy install

demo: install
	$(BIN)/veilband demo

page: install
	$(BIN)/veilband demo --page

install: .venv/all

test: .venv/dev $(NODE)
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/dev $(NODE)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict src
	$(BIN)/lint-imports
	npm run --silent lint

bench: .venv/dev .venv-peers/ready
	$(BIN)/python -m benchmarks.library --peers $(PEERS)
	$(BIN)/python -m benchmarks.services
	$(BIN)/python -m benchmarks.queries
	$(BIN)/python -m benchmarks.demo $(DEMO)
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.exports
	$(BIN)/python -m benchmarks.exports --format all --garmin
	$(BIN)/python -m benchmarks.archive
	$(BIN)/python -m benchmarks.page

accuracy: .venv/dev .venv-peers/ready
	$(BIN)/python -m benchmarks.figures
	$(BIN)/python -m benchmarks.accuracy --peers $(PEERS)

.venv/all .venv/dev: pyproject.toml constraints.txt
	@test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python $(INSTALL) --constraint constraints.txt --editable '.[$(@F)]'
	@touch .venv/all $@

$(NODE): package-lock.json
	npm ci --ignore-scripts --no-audit --no-fund --loglevel error

.venv-peers/ready: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	$(PEERS) $(INSTALL) --requirement $<
	@touch $@
