PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
TORCH := torch==2.13.0
LOWEST_TESTS ?= tests/released tests/envs tests/tables tests/icu tests/offline/test_minari_export.py \
	tests/evaluation/test_report_files.py tests/agents/test_demo_command.py

.PHONY: demo test test-lowest lint

demo: $(VENV)/ready
	$(BIN)/healthgym demo

test: $(VENV)/ready
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile

# The tests that lean most on other libraries, with the lowest version of each that we allow, but for torch and d3rlpy.
# Plugins are off, since the newer packages underneath may name ones that the lowest lack.
test-lowest: $(VENV)/lowest/ready
	OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 PYTHONPATH=$(abspath $(VENV)/lowest) PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
		$(BIN)/pytest -q -p xdist.plugin -n 2 --dist loadfile $(LOWEST_TESTS)

lint: $(VENV)/ready
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# uv picks PyTorch's CPU build where there is no GPU, which saves gigabytes. Behind a mirror, pip's own settings decide.
$(VENV)/ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --torch-backend auto $(TORCH) || $(BIN)/pip install --quiet $(TORCH)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

# No torch meets the constraint, so a dependency that would download another one fails instead.
$(VENV)/lowest/ready: $(VENV)/ready scripts/lowest_versions.py
	rm -rf $(@D) && mkdir $(@D)
	$(BIN)/python scripts/lowest_versions.py > $(@D)/requirements.txt
	echo "torch==0" > $(@D)/constraints.txt
	$(BIN)/pip install --quiet --no-compile --no-warn-conflicts --only-binary :all: --target $(@D) \
		-r $(@D)/requirements.txt -c $(@D)/constraints.txt
	touch $@
