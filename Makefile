# Every target creates its environment if necessary. For example: make table1 PROFILE=smoke JOBS=2 DEVICE=cpu
PROFILE = standard
DEVICE = auto
OUT = results/local
JOBS =
# An existing interpreter to run the checkout with. If it is set, nothing is installed.
PYTHON =

python = $(or $(PYTHON),.venv/bin/python)
environment = $(if $(PYTHON),,.venv/installed)
system_uv := $(shell command -v uv)
uv = $(if $(system_uv),uv,.venv-uv/bin/uv)
uv_bootstrap = $(if $(system_uv),,$(uv))
shell_quote = '$(subst ','\'',$(1))'

# Subprocesses must import the checkout from any directory, also where it is not installed.
export PYTHONPATH := $(CURDIR)$(if $(PYTHONPATH),:$(PYTHONPATH))

BENCHMARK = $(python) -m benchmark
DEVICE_OPTION = --device $(call shell_quote,$(DEVICE))
OUTPUT_OPTION = --out $(call shell_quote,$(OUT))
RESOURCE_OPTIONS = $(DEVICE_OPTION) $(OUTPUT_OPTION) $(if $(JOBS),--jobs $(call shell_quote,$(JOBS)))
SWEEP_OPTIONS = --profile $(call shell_quote,$(PROFILE)) $(RESOURCE_OPTIONS)
CUDA_DEVICE = $(if $(filter cuda%,$(DEVICE)),$(DEVICE),cuda)
DGL_PYTHON_VERSION = 3.11
LOCK_OPTIONS = --quiet --upgrade --only-binary :all: --no-annotate --custom-compile-command 'make lock'
TABLES = table1 table2 table3 table4 table11 table12

.PHONY: help install lock demo test test-full test-dgl lint $(TABLES) all-tables studies figures publish
.PHONY: speed speed-dgl gpu-check

help:
	@echo "make demo         DeCaf and ERM on a generated graph"
	@echo "make test         the tests; also test-full, test-dgl, lint and gpu-check"
	@echo "make table1       one of the paper's tables: $(TABLES)"
	@echo "make all-tables   all six; also studies and figures"
	@echo "make speed        whole runs against PyG; speed-dgl adds DGL, on Python $(DGL_PYTHON_VERSION)"
	@echo "make lock         upgrade the pinned dependencies"
	@echo "Variables: PROFILE=smoke|standard|paper|FILE.toml JOBS=N DEVICE=auto|cpu|cuda[:N] OUT=DIRECTORY"
	@echo "           PYTHON=INTERPRETER uses that interpreter instead of .venv, and installs nothing"

# Inside the checkout, pyenv's python3 would follow .python-version and fail if that version is missing.
.venv-uv/bin/uv:
	cd / && python3 -m venv $(call shell_quote,$(CURDIR)/.venv-uv)
	.venv-uv/bin/python -m pip install --quiet --only-binary :all: uv

# uv reads .python-version, and downloads that interpreter if the machine lacks it.
.venv/pyvenv.cfg: .python-version | $(uv_bootstrap)
	$(uv) venv --quiet --clear .venv

.venv/installed: .venv/pyvenv.cfg requirements.txt pyproject.toml | $(uv_bootstrap)
	$(uv) pip install --quiet --compile-bytecode --python .venv --only-binary :all: --requirements requirements.txt --editable .
	touch $@

.venv-dgl/installed: requirements-dgl.txt | $(uv_bootstrap)
	$(uv) venv --quiet --clear --no-project --python $(DGL_PYTHON_VERSION) .venv-dgl
	$(uv) pip install --quiet --compile-bytecode --python .venv-dgl --only-binary :all: --requirements requirements-dgl.txt
	touch $@

install: $(environment)

lock: | $(uv_bootstrap)
	$(uv) pip compile pyproject.toml $(LOCK_OPTIONS) --universal --all-extras \
		--python-version $(shell cat .python-version) --output-file requirements.txt
	$(uv) pip compile pyproject.toml $(LOCK_OPTIONS) --universal --group dgl \
		--python-version $(DGL_PYTHON_VERSION) --output-file requirements-dgl.txt

demo: $(environment)
	$(BENCHMARK) compare --dataset demo --method erm --method decaf --no-search $(SWEEP_OPTIONS)

test: $(environment)
	$(python) -m pytest -n 2 -m "not full_size"

test-full: $(environment)
	$(python) -m pytest

test-dgl: .venv-dgl/installed
	.venv-dgl/bin/python -m pytest -k dgl tests/decaf/test_dgl_input.py tests/benchmark/speed

lint: .venv/installed
	.venv/bin/ruff check
	.venv/bin/ruff format --check
	.venv/bin/mypy
	.venv/bin/lint-imports

$(TABLES): table%: $(environment)
	$(BENCHMARK) table $* $(SWEEP_OPTIONS)

all-tables: $(environment)
	$(BENCHMARK) table all $(SWEEP_OPTIONS)

studies: $(environment)
	$(BENCHMARK) table studies $(SWEEP_OPTIONS)

figures: $(environment)
	$(BENCHMARK) figure all $(SWEEP_OPTIONS)

publish: $(environment)
	$(python) -m benchmark.report.publish

speed: $(environment)
	$(BENCHMARK) speed $(DEVICE_OPTION)

# DGL's wheel on PyPI has no CUDA support.
speed-dgl: .venv-dgl/installed
	.venv-dgl/bin/python -m benchmark speed peers --device cpu

gpu-check: $(environment)
	$(python) -m benchmark.cli.gpu_check --device $(call shell_quote,$(CUDA_DEVICE)) $(OUTPUT_OPTION)
