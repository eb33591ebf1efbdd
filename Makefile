PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
PINS := pyproject.toml constraints.txt
# One worker more than there are cores, since the tests on Slurm mostly wait.
PYTEST := $(BIN)/python -m pytest --numprocesses $$(($$(nproc) + 1)) --maxprocesses 4 --dist loadgroup

.PHONY: run test test-slow lint docs install constraints

run: $(VENV)/.core
	$(BIN)/rlrun train algo=ppo

# The tests start rlrun and pytest many times, and each would be compiled anew under PYTHONDONTWRITEBYTECODE.
test: $(VENV)/.test
	PYTHONDONTWRITEBYTECODE= $(PYTEST)

test-slow: $(VENV)/.test
	$(PYTEST) -m slow

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.core
	$(BIN)/python docs/generate.py

install: $(VENV)/.all

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit("rlrun needs Python 3.11 or newer. Try: make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: $(PINS) | $(BIN)/python
	$(PIP) --editable .
	@touch $@

# On Python 3.13 the extra leaves dm-control itself out; pyproject.toml says why.
$(VENV)/.test: $(PINS) | $(BIN)/python
	$(PIP) --editable '.[mujoco,box2d,brax,atari,minigrid,dm-control,pettingzoo,vmas,tune,export,offline,bench,tensorboard,dev]'
	$(PIP) --no-deps dm-control
	@touch $@ $(VENV)/.core

$(VENV)/.all: $(PINS) | $(BIN)/python
	$(PIP) --editable '.[mujoco,box2d,brax,atari,minigrid,dm-control,pettingzoo,vmas,tune,export,offline,bench,tensorboard,dev]'
	$(PIP) --no-deps dm-control
	@touch $@ $(VENV)/.test $(VENV)/.core

# Pin what is installed now. torch's local label (+cpu, +cu130) is dropped, so that each machine gets its own build.
constraints:
	{ echo '# Versions known to work together. Regenerate with `make constraints`.'; \
	  $(BIN)/python -m pip freeze --exclude-editable | sed 's/+.*//'; } > constraints.txt
