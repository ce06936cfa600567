PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench chaos format generated lock clean

demo: .venv/ready
	$(BIN)/berth demo

test: lint
	$(BIN)/pytest --numprocesses 3 --dist loadfile  # the live tests mostly wait

lint: .venv/ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: .venv/ready
	$(BIN)/berth bench

chaos: .venv/ready
	$(BIN)/pytest -m slow --numprocesses 3 --maxschedchunk 1 -rfEsP
	$(BIN)/python -m tests.chaos.soak

format: .venv/ready
	$(BIN)/ruff check --fix-only --quiet
	$(BIN)/ruff format

generated: .venv/ready
	$(BIN)/python -m tests.support.helm > manifests/install.yaml
	$(BIN)/python -m tests.support.metric_docs

LOCK = $(BIN)/uv pip compile pyproject.toml --quiet --universal --python-version 3.11 --generate-hashes --no-header
lock: $(BIN)/uv
	$(LOCK) --extra sandbox --group dev --output-file requirements/dev.txt
	$(LOCK) --constraints requirements/dev.txt --no-annotate --output-file requirements/runtime.txt

clean:
	rm -rf .venv dist

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/ready: pyproject.toml requirements/dev.txt | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode --requirements requirements/dev.txt
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --editable .
	touch $@
