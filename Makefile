# Each target sets up what it needs, in .venv and build/.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
PEERS := build/peers
SECONDS ?= 60

.PHONY: demo test test-kernel test-neon fuzz bench

demo: $(INSTALLED)
	$(BIN)/tokenmill build demo -o demo
	$(BIN)/tokenmill show "def tokenize(self, text):" --tokenizer demo/tokenizer/stdlib

test: $(INSTALLED)
	$(BIN)/pytest -q -n auto -m "not slow"

# The kernel's own tests, under ASan with UBSan and under TSan.
test-kernel:
	$(MAKE) -C tests/kernel sanitized threads

# The same on other CPUs. Needs Debian's qemu-user and g++-aarch64-linux-gnu.
test-neon:
	$(MAKE) -C tests/kernel neon no-avx2

# Needs clang with libFuzzer.
fuzz: $(INSTALLED)
	$(MAKE) -C tests/kernel fuzz SECONDS=$(SECONDS)
	TOKENMILL_FUZZ=10 $(BIN)/pytest -q -n auto tests/*/test_fuzz_*.py

# make bench CORPORA="books.txt world.txt code.txt". It rewrites the figures in the docs.
bench: $(INSTALLED) $(PEERS)/.installed
	$(if $(CORPORA),,$(error name the text files to measure on: make bench CORPORA="a.txt b.txt"))
	$(BIN)/python -m compileall -q src
	$(BIN)/python bench/run.py --peers-python $(PEERS)/bin/python --work build/bench $(RUN_FLAGS) $(CORPORA)
	$(BIN)/python bench/properties.py --peers-python $(PEERS)/bin/python --work build/bench $(CORPORA)
	$(BIN)/python bench/report.py build/bench/results.json docs/performance.md README.md

$(INSTALLED): pyproject.toml CMakeLists.txt $(wildcard src/kernel/* src/kernel/*/*)
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e ".[test]"
	touch $@

$(PEERS)/.installed: bench/requirements.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install -q -r $<
	touch $@
