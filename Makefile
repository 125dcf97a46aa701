# Every target sets up .venv by itself. The machine needs only Python 3.11 or later, and make.

PYTHON ?= python3
MODEL ?=
ARGS ?=
JOBS ?= 4

BIN := .venv/bin
READY := .venv/.ready

.PHONY: help setup demo test lint schemas simulate chaos cluster rehearse bench constraints

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-12s %s\n", $$1, $$2 }' Makefile

setup: $(READY) ## Install Threadline and its development tools in .venv

demo: $(READY) ## Kill a worker during a refund and see the run finish (MODEL=scripted needs no model)
	@$(BIN)/python -m examples.demo --model "$(MODEL)" $(ARGS)

test: $(READY) ## Run the tests on real NATS and Postgres (ARGS goes to pytest; JOBS=0 uses one process, not four)
	@# Tests start hundreds of processes, and with no bytecode on disk each would compile the source again.
	@$(BIN)/python -m compileall -q libs services
	PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest --numprocesses $(JOBS) --dist loadfile --no-loadscope-reorder $(ARGS)

lint: $(READY) ## Check style, types, import rules and schema drift
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python -m threadline_cli.schemas schemas --check

schemas: $(READY) ## Write schemas/ and deploy/nats-users.conf again from the code
	$(BIN)/python -m threadline_cli.schemas schemas
	$(BIN)/python deploy/nats_users.py > deploy/nats-users.conf

simulate: $(READY) ## Run the seeded simulation of the kernel
	$(BIN)/python -m tests.simulation $(ARGS)

chaos: $(READY) ## Kill real processes under load and check the outcome
	$(BIN)/python -m tests.chaos $(ARGS)

cluster: $(READY) ## Break a cluster of three NATS servers under load and time each stall
	$(BIN)/python -m tests.cluster $(ARGS)

rehearse: $(READY) ## Recover a cluster from each loss, and give the manifests to a real API server
	$(BIN)/python -m pytest tests/deploy/rehearse_*.py $(ARGS)

bench: $(READY) ## Run the benchmarks
	$(BIN)/python -m benchmarks $(ARGS)

constraints: | $(BIN)/uv ## Pin new dependencies in constraints.txt (ARGS=--upgrade moves every pin)
	echo uv | $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--output-file constraints.txt $(ARGS) --extra dev --extra demo pyproject.toml -

$(READY): pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing Threadline in .venv"
	@$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --constraint constraints.txt \
		--editable ".[dev,demo]"
	@touch $@

$(BIN)/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Threadline needs Python 3.11 or later. Name one, as in: make PYTHON=python3.12 test" >&2; exit 1; }
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt uv
