# Needs Python 3.14 or later and Rust. Everything is installed into .venv.
PYTHON ?= python3
BIN := .venv/bin
SOURCES := $(shell find rust -name '*.rs') Cargo.toml Cargo.lock

.PHONY: demo test lint bench dist

demo: .venv/built
	$(BIN)/specmdl demo

test: .venv/built .venv/test-tools
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/built .venv/test-tools
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	cargo fmt --check
	PYO3_PYTHON=$(abspath $(BIN)/python) cargo clippy --locked --all-targets -- -D warnings

bench: .venv/built .venv/test-tools
	$(BIN)/pip install -q --group bench
	$(BIN)/python -m benches --write $(ARGS)

# A wheel for glibc 2.17 or later, and an sdist. Zig links against that glibc on any Linux.
dist: .venv/made
	$(BIN)/pip install -q 'maturin[zig]'
	rm -rf dist
	PATH="$(abspath $(BIN)):$$PATH" maturin build --release --locked --zig --compatibility manylinux2014 --out dist
	$(BIN)/maturin sdist --out dist
	$(BIN)/python .ci/try_install.py dist/*

.venv/made:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q 'pip>=25.1'
	touch $@

.venv/built: .venv/made pyproject.toml $(SOURCES)
	$(BIN)/pip install -q -e .
	touch $@

.venv/test-tools: .venv/made pyproject.toml
	$(BIN)/pip install -q --group test --group lint
	touch $@
