PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
# Stages run `python -m pipeline...`, which must be the environment's.
export PATH := $(BIN):$(PATH)

.PHONY: run test test-slow lint bench bench-scale

run: .venv/.base
	"$(BIN)/dvc" repro
	@echo
	@"$(BIN)/layerscope" findings

test: .venv/.test
	"$(BIN)/pytest" -n 2 --dist worksteal

test-slow: .venv/.dev
	"$(BIN)/pytest" -n 2 --dist worksteal -m slow

lint: .venv/.dev
	"$(BIN)/ruff" check .
	"$(BIN)/ruff" format --check .
	"$(BIN)/mypy"
	"$(BIN)/lint-imports"

bench: .venv/.bench
	"$(BIN)/python" -m benchmarks $(ROWS)

bench-scale: .venv/.base
	"$(BIN)/python" -m benchmarks.scale
	"$(BIN)/python" -m benchmarks.memory
	"$(BIN)/python" -m benchmarks.long_texts
	"$(BIN)/python" -m benchmarks.large_model

.venv/bin/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Layerscope needs Python 3.11 or newer: make PYTHON=...")'
	$(PYTHON) -m venv .venv

.venv/.base: PACKAGE = .
.venv/.test: PACKAGE = .[test]
.venv/.dev: PACKAGE = .[test,dev,s3,cluster]
.venv/.bench: PACKAGE = .[bench]
.venv/.base .venv/.test .venv/.dev .venv/.bench: pyproject.toml constraints.txt | .venv/bin/pip
	"$(BIN)/pip" install --quiet -c constraints.txt -e '$(PACKAGE)'
	touch $@
