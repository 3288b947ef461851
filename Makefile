# Each target sets up what it needs in $(VENV).
PYTHON ?= python3
VENV ?= .venv
WORKERS ?= auto
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
CUDA_TOOLS := $(VENV)/.cuda-tools
PAGE_TOOLS := node_modules/.installed
NATIVE := $(shell find csrc -type f)
FORMATTED := $(shell find csrc tests benchmarks -name '*.cpp' -o -name '*.h' -o -name '*.cu' -o -name '*.cuh')

.PHONY: demo test lint format programs docs tutorials
.PHONY: bench bench-features bench-large bench-memory bench-drift bench-paint accuracy fields
.PHONY: cuda-mutants cuda-registers gpu-check

demo: $(INSTALLED)
	$(BIN)/segacil demo

test: programs lint docs $(CUDA_TOOLS)
	$(BIN)/pytest --numprocesses $(WORKERS) --maxprocesses 8 --dist worksteal

lint: $(INSTALLED) $(PAGE_TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/clang-format --dry-run --Werror $(FORMATTED)
	$(BIN)/lint-imports
	npx biome ci --error-on-warnings
	npx tsc

format: $(INSTALLED) $(PAGE_TOOLS)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .
	$(BIN)/clang-format -i $(FORMATTED)
	npx biome check --write
	$(BIN)/python -m tests.manual.reference > docs/commands.md

programs:
	tests/install.sh

docs: $(INSTALLED)
	$(BIN)/zensical build --strict

tutorials:
	PYTHON=$(PYTHON) tests/manual/from_packages.sh $(or $(WHEEL),git) $(WITH)

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks.speed $(DATA)

bench-features: $(INSTALLED)
	$(BIN)/python -m benchmarks.features

bench-large: $(INSTALLED)
	$(BIN)/python -m benchmarks.large

bench-memory: $(INSTALLED)
	$(BIN)/pytest benchmarks/test_memory.py

bench-drift: $(INSTALLED)
	$(BIN)/pytest -qs benchmarks/test_drift.py

bench-paint: $(INSTALLED) programs
	$(BIN)/python -m benchmarks.paint
	$(BIN)/python -m benchmarks.paint.memory

accuracy: $(INSTALLED)
	$(BIN)/python -m benchmarks.accuracy --data "$(or $(DATA),$(error give DATA=the VOC folder))" \
		$(if $(STREETS),--streets "$(STREETS)")

fields: $(INSTALLED)
	$(BIN)/python -m benchmarks.fields "$(or $(DATA),$(error give DATA=a folder of labelled sets))"

cuda-mutants: $(INSTALLED) $(CUDA_TOOLS)
	$(BIN)/pytest -qs tests/cuda/mutants.py

cuda-registers: $(INSTALLED) $(CUDA_TOOLS)
	$(BIN)/python -m tests.cuda.machine_code

# The exception: it works offline, with the packages that $(PYTHON) has. TARGET=runner rehearses it.
OUT ?= runs/gpu-check
TARGET = gpu
gpu-check:
	tests/cuda/gpu_check.sh $(PYTHON) "$(OUT)" $(TARGET)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(INSTALLED): pyproject.toml setup.py $(NATIVE) | $(BIN)/pip
	$(BIN)/pip install --editable '.[dev]'
	touch $@

$(CUDA_TOOLS): tests/cuda/requirements.txt | $(BIN)/pip
	$(BIN)/pip install --no-deps --requirement $<
	touch $@

$(PAGE_TOOLS): package-lock.json | programs
	npm ci --no-audit --no-fund
	touch $@
