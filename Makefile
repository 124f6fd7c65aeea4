VENV := .venv
# courier links to libpython, which conda's and uv's Pythons keep off the loader's path.
LIBRARIES = $$($(VENV)/bin/python -c 'import sys; print(sys.base_prefix)')/lib
PYTHON = LD_LIBRARY_PATH="$(LIBRARIES)$${LD_LIBRARY_PATH:+:$$LD_LIBRARY_PATH}" $(VENV)/bin/python

.PHONY: demo test lint setup

demo: $(VENV)/installed
	@$(PYTHON) -m programs.r2d2 --leak=learner --seconds=60 $(if $(DIR),--distmem_dir="$(DIR)")

# Most tests wait on real processes, so many run at once. The heavy ones follow, a few at a time.
# Without cached bytecode, each of those processes would compile its libraries anew.
unexport PYTHONDONTWRITEBYTECODE
test: setup
	$(PYTHON) -m pytest -q -rfEs -n 16 --dist worksteal -m "not heavy"
	$(PYTHON) -m pytest -q -rfEs -n 3 --dist worksteal -m heavy

lint: setup
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

setup: $(VENV)/installed-for-tests

$(VENV)/installed: requirements.txt setup.py
	@test "$$(uname -sm)" = "Linux x86_64" || { echo "Launchpad and Reverb need Linux on x86_64." >&2; exit 1; }
	@python=$$(tools/find-python 3.10) && echo "Installing the Acme stack into $(VENV), once." && "$$python" -m venv $(VENV)
	@$(VENV)/bin/pip install -qq --use-pep517 --disable-pip-version-check --no-compile -r requirements.txt -e .
	@touch $@

$(VENV)/installed-for-tests: $(VENV)/installed tests/requirements.txt
	@$(VENV)/bin/pip install -qq --disable-pip-version-check --no-compile -c requirements.txt -r tests/requirements.txt
	@touch $@
