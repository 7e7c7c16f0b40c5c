PYTHON ?= python3.14
# The newest that TensorFlow 2.20 is built for.
RUNTIME_PYTHON ?= python3.13
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := install --quiet --no-compile --disable-pip-version-check
# Tests mostly trace graphs, on one core, so two run at a time. A file's tests share their fixtures.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder
# Packages are installed uncompiled, so Python must be free to cache what it compiles.
unexport PYTHONDONTWRITEBYTECODE

# For `make bench`: Fashion-MNIST, and digits as its strangers.
DATA ?= tfds:fashion_mnist
STRANGERS ?= tfds:mnist
SEEDS ?= 3

.PHONY: demo test test-all test-colab test-oldest-runtime lint notebooks bench

demo: $(VENV)/core
	$(BIN)/tfgalve demo

test: $(VENV)/dev
	$(PYTEST) -m "not slow"

test-all: $(VENV)/dev
	$(PYTEST)

# The committed code, installed by a notebook into an environment with Colab's versions.
test-colab:
	.ci/colab

# The export on the libraries that tensorflow_model_server 2.20 embeds.
test-oldest-runtime: $(VENV)/dev
	$(RUNTIME_PYTHON) -m venv $(VENV)/oldest
	$(VENV)/oldest/bin/pip $(INSTALL) "tensorflow-cpu==2.20.*"
	TFGALVE_RUNTIME_PYTHON=$(VENV)/oldest/bin/python $(BIN)/pytest tests/test_export.py

# With their outputs, they end up in notebooks/runs/.
notebooks: $(VENV)/dev
	mkdir -p notebooks/runs
	PATH="$(abspath $(BIN)):$$PATH" jupyter execute notebooks/*.ipynb --output="runs/{notebook_name}"

bench: runs/bench-lenet/run.json runs/bench-bnn/run.json
	$(BIN)/python benchmarks/prediction.py $(DATA) runs/bench-lenet runs/bench-bnn
	$(BIN)/python benchmarks/training.py $(DATA) $(STRANGERS) runs/bench-lenet $(SEEDS)
	$(BIN)/python benchmarks/commands.py $(DATA)

runs/bench-%/run.json: | $(VENV)/dev
	$(BIN)/tfgalve fit $(DATA) --out $(@D) --classifier $* --minutes $(if $(filter lenet,$*),8,30)

lint: $(VENV)/dev
	$(BIN)/ruff check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(VENV)/core: setup.cfg | $(BIN)/pip
	$(BIN)/pip $(INSTALL) --editable .
	touch $@

$(VENV)/dev: setup.cfg | $(BIN)/pip
	$(BIN)/pip $(INSTALL) --editable ".[dev,dicom,heic,pretrained,serving]"
	touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
