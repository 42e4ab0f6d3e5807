PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test surveys lint docs benchmark

demo: .venv/.installed
	mkdir -p build
	$(BIN)/blockident run examples/identify_arx.json --plot build/demo.png

test: .venv/.developing lint
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal

surveys: .venv/.developing
	$(BIN)/pytest -n auto --maxprocesses 4 -m survey

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The parts of the docs that are made from the code.
docs: .venv/.installed
	$(BIN)/blockident blocks --markdown > docs/blocks.md
	$(BIN)/blockident schema > docs/diagram.schema.json
	$(BIN)/blockident run examples/identify_arx.json --plot docs/scope.png
	$(BIN)/blockident draw examples/identify_arx.json --out docs/diagram.png
	cd docs && ../$(BIN)/python ../examples/compare_estimators.py
	cd docs && ../$(BIN)/python ../examples/miesg_paper.py
	cd docs && ../$(BIN)/python ../examples/own_estimator.py
	cd docs && ../$(BIN)/python ../examples/hammerstein_wiener.py
	mkdir -p build
	cd build && ../$(BIN)/python ../examples/engine_inertia.py
	cd build && ../$(BIN)/python ../examples/stirred_tank.py
	cp build/engine_inertia.png build/stirred_tank_validation.png docs

benchmark: .venv-benchmark/.installed surveys
	.venv-benchmark/bin/python -m benchmarks

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/.developing: .venv/.installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

.venv-benchmark/.installed: pyproject.toml benchmarks/requirements.txt
	$(PYTHON) -m venv .venv-benchmark
	.venv-benchmark/bin/pip install --quiet --editable . --requirement benchmarks/requirements.txt
	touch $@
