# Each target sets up what it needs, so a fresh clone needs only Python 3.11+ and make.
PYTHON ?= python3
# The Python that has vLLM installed, for `make test-vllm`.
VLLM_PYTHON ?= $(PYTHON)
# A second Python, for `make check-tables-recent`.
RECENT_PYTHON ?= python3.14

# Where it is set, every command would compile the project and its tests again.
unexport PYTHONDONTWRITEBYTECODE

BIN := .venv/bin
INSTALL := -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test test-slow test-local test-browser test-ray test-vllm bench lint tables check-tables \
	check-tables-recent

demo: .venv/installed
	@$(BIN)/crisisbench demo

test: .venv/dev-installed
	$(BIN)/pytest -n auto --maxprocesses 4

test-slow: .venv/dev-installed
	$(BIN)/pytest -n auto --maxprocesses 4 -m slow

# One thread: on a busy machine, torch's threads wait on each other and take six times as long.
test-local: .venv-local/installed
	OMP_NUM_THREADS=1 .venv-local/bin/pytest -m local_model

# Needs chromium on the PATH.
test-browser: .venv/dev-installed
	$(BIN)/pytest -m browser

test-ray: .venv-local/installed
	.venv-local/bin/python $(INSTALL) -e '.[ray]'
	.venv-local/bin/pytest -m ray

bench: .venv/dev-installed
	$(BIN)/python -m bench $(CASES)

test-vllm: .venv-vllm/installed
	.venv-vllm/bin/python -m pytest -m vllm

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32 --cache-dir .mypy_win32_cache
	$(BIN)/lint-imports

tables: .venv/installed
	$(BIN)/crisisbench tables --readme README.md

# It downloads any missing data. CHECK_FLAGS=--no-strict passes over what cannot be recomputed.
check-tables: .venv/installed
	$(BIN)/crisisbench tables --check --readme README.md $(CHECK_FLAGS)

check-tables-recent: .venv-recent/installed
	.venv-recent/bin/crisisbench tables --check $(CHECK_FLAGS)

.venv/installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and \
		"crisisbench needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	@echo "Installing crisisbench into .venv" >&2
	@$(PYTHON) -m venv .venv
	@$(BIN)/python $(INSTALL) -e .
	@touch $@

.venv/dev-installed: .venv/installed
	$(BIN)/python $(INSTALL) -e '.[dev]'
	@touch $@

# Apart from .venv, so that `make test` is known to pass without torch.
.venv-local/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-local
	.venv-local/bin/python $(INSTALL) -e '.[dev,train]'
	@touch $@

.venv-recent/installed: pyproject.toml constraints.txt
	$(RECENT_PYTHON) -m venv --clear .venv-recent
	.venv-recent/bin/python $(INSTALL) --no-compile -e .
	@touch $@

# Layered over VLLM_PYTHON's packages, which it sees but never changes.
.venv-vllm/installed: pyproject.toml FORCE
	@$(VLLM_PYTHON) -c 'import importlib.util, sys; sys.exit(None if importlib.util.find_spec("vllm") \
		else "This Python has no vLLM. Name one that does: make test-vllm VLLM_PYTHON=path/to/python")'
	$(VLLM_PYTHON) -m venv --clear .venv-vllm
	$(VLLM_PYTHON) -c 'import site; print(*site.getsitepackages(), sep="\n")' > \
		"$$(.venv-vllm/bin/python -c 'import site; print(site.getsitepackages()[0])')/vllm.pth"
	.venv-vllm/bin/python -m pip install --quiet -e '.[dev]'
	@touch $@

FORCE:
