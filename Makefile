PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: demo test lint docs gpu-check install-check bench

demo: .venv/installed
	$(BIN)/shapezoo demo

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

lint: .venv/installed-dev .names
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

docs: .venv/installed-dev .names
	$(BIN)/mkdocs build --strict

install-check: .venv/installed
	$(BIN)/python benchmarks/install.py

gpu-check: .venv/installed-dev
	$(BIN)/python -c "import torch; assert torch.cuda.is_available(), 'there is no CUDA device'"
	$(BIN)/pytest tests/gpu
	mkdir -p runs && $(BIN)/python benchmarks/gpu.py runs/gpu.md

bench: .venv/installed
	$(PIP) --editable '.[bench]'

# mypy and the API reference find the five folders under their installed names through links.
.names:
	mkdir -p $@/shapezoo
	ln -s $(addprefix ../../,geometry losses datamodules models scripts) $@/shapezoo

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(PIP) --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(PIP) --editable '.[dev]'
	touch $@
