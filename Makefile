# Each target sets up what it needs in $(VENV). It takes Python 3.11 or newer, and nothing else
# unless its comment says so.
WINDOWS := $(filter Windows_NT,$(OS))
PYTHON ?= $(if $(WINDOWS),py,python3)
VENV ?= .venv
BIN := $(VENV)/$(if $(WINDOWS),Scripts,bin)
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
BUILD := pyproject.toml hatch_build.py $(wildcard app/fitserve/scoring/kernels/*.[ch])

# The tests start Python hundreds of times, and without bytecode each start compiles all it imports.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: serve test lint data docs test-slow test-browser test-clients test-deploy test-image pins
.PHONY: test-libraries test-sanitizers test-postgres test-s3 test-spark test-text
.PHONY: bench bench-frames bench-monitoring bench-spark bench-texts bench-promotion bench-sequential bench-grpc bench-guesses bench-claims bench-quality bench-trees bench-forecasts bench-training bench-files bench-store bench-lookups bench-resilience

serve: $(VENV)/.runtime  ## Serve ./models. Options go in ARGS="--port 9000".
	@exec $(BIN)/fitserve serve $(ARGS)

test: $(VENV)/.dev
	$(BIN)/pytest -n 2 $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

data: $(VENV)/.dev  ## Download the public files that tests and benchmarks read.
	$(BIN)/python -m tests.public_data

docs: $(VENV)/.dev  ## Write the reference pages that come from the code.
	$(BIN)/python -m docs.generate

test-slow: $(VENV)/.dev  ## Real data files, fuzzing, processes and installs.
	$(BIN)/pytest -n 2 --dist loadgroup -m slow $(ARGS)

test-browser: $(VENV)/.dev  ## Needs Chromium and Firefox.
	$(BIN)/pytest -m browser $(ARGS)

test-clients: $(VENV)/.dev
	$(BIN)/pytest -m clients $(ARGS)

test-libraries: $(VENV)/.libraries  ## Models of other libraries, and of older scikit-learns.
	$(BIN)/pytest -n 2 --dist loadgroup -m libraries $(ARGS)

test-sanitizers: $(VENV)/.dev  ## Needs gcc.
	$(BIN)/pytest -m sanitizers $(ARGS)

test-postgres: $(VENV)/.dev  ## Needs PostgreSQL's server programs, and PgBouncer.
	$(BIN)/pytest -m postgres $(ARGS)

test-s3: $(VENV)/.dev  ## Needs micromamba, or SeaweedFS as `weed`.
	$(BIN)/pytest -n 2 -m s3 $(ARGS)

test-spark: $(VENV)/.spark  ## Needs Java 17.
	$(BIN)/pytest -m spark $(ARGS)

test-text: $(VENV)/.text  ## Downloads a sentence model of 90 MB.
	$(BIN)/pytest -m text $(ARGS)

test-deploy: $(VENV)/.dev  ## Needs nginx, promtool and micromamba.
	$(BIN)/pytest -m deploy $(ARGS)

test-image: $(VENV)/.dev  ## Needs root, buildah and debootstrap.
	$(BIN)/pytest -m image $(ARGS)

bench: $(VENV)/.dev  ## Needs wrk and two idle cores.
	$(BIN)/python -m benchmarks.speed $(ARGS)

bench-spark: $(VENV)/.spark
	$(BIN)/python -m benchmarks.spark $(ARGS)

bench-texts: $(VENV)/.text  ## ARGS=speed runs only the part beside sentence-transformers.
	$(BIN)/python -m benchmarks.texts $(ARGS)

bench-files bench-frames: $(VENV)/.libraries
	$(BIN)/python -m benchmarks.$(@:bench-%=%) $(ARGS)

bench-training: $(VENV)/.libraries
	$(BIN)/python -m benchmarks.training $(ARGS)

bench-trees: $(VENV)/.libraries
	$(BIN)/python -m benchmarks.trees $(ARGS)
	$(BIN)/python -m benchmarks.trees_served

bench-forecasts bench-store bench-lookups bench-resilience bench-monitoring bench-promotion bench-sequential bench-grpc bench-guesses bench-claims bench-quality: $(VENV)/.dev
	$(BIN)/python -m benchmarks.$(@:bench-%=%) $(ARGS)

COMPILE := uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
pins:  ## Needs uv. Pass ARGS=--upgrade to move to newer versions.
	$(COMPILE) $(ARGS) pyproject.toml --extra cloud --extra grpc --extra postgres --extra tracing --group dev -o requirements/dev.txt
	$(COMPILE) pyproject.toml -c requirements/dev.txt -o requirements/training.txt
	$(COMPILE) $(ARGS) --group libraries --override requirements/dev.txt -o requirements/libraries.txt
	$(COMPILE) $(ARGS) --group spark -c requirements/dev.txt -o requirements/spark.txt
	$(COMPILE) $(ARGS) --group text -c requirements/dev.txt -c requirements/libraries.txt -o requirements/text.txt
	$(COMPILE) requirements/serving.in -c requirements/dev.txt -o requirements/serving.txt
	$(COMPILE) $(ARGS) requirements/clients.in --override requirements/clients-override.in -o requirements/clients.txt

$(VENV)/pyvenv.cfg:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "fitserve needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.runtime: $(BUILD) requirements/training.txt | $(VENV)/pyvenv.cfg
	$(PIP) -r requirements/training.txt -e .
	@touch $@

$(VENV)/.dev: $(BUILD) requirements/dev.txt | $(VENV)/pyvenv.cfg
	$(PIP) -r requirements/dev.txt -e .
	@touch $@ $(VENV)/.runtime

$(VENV)/.libraries $(VENV)/.spark $(VENV)/.text: $(VENV)/.%: requirements/%.txt $(VENV)/.dev
	$(PIP) -r $<
	@touch $@
