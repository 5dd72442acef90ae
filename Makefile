# Each target makes its own virtual environment, so Python 3.11 is all that a fresh clone needs.
PYTHON ?= python3
# Each worker loads every framework, which takes about 2 GiB.
WORKERS ?= 2
PYTEST_ARGS ?=

DEMO := .venv-demo
DEV := .venv

.PHONY: demo test lint figures clean

demo: $(DEMO)/installed
	$(DEMO)/bin/python examples/demo.py

test: $(DEV)/installed
	OMP_NUM_THREADS=1 $(DEV)/bin/python -m pytest -n $(WORKERS) --dist loadfile $(PYTEST_ARGS)

lint: $(DEV)/installed
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy

# Every figure of docs/figures.md but the field trial's and the GPU's. It takes about an hour and a half.
figures: $(DEV)/installed
	$(DEV)/bin/python -m pip install --quiet --disable-pip-version-check transformers
	sh benchmarks/figures.sh $(DEV)/bin/python

clean:
	rm -rf $(DEMO) $(DEV)

$(DEMO)/installed: pyproject.toml
	$(PYTHON) -m venv $(DEMO)
	$(DEMO)/bin/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(DEV)/installed: pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv $(DEV)
	$(DEV)/bin/python -m pip install --disable-pip-version-check --requirement requirements-dev.txt
	touch $@
