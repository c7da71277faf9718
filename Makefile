# Each target sets up what it needs, in .venv and build/.
SHELL := bash
PYTHON ?= python3
VENV ?= .venv
# What goes into it: this source, or a wheel that is already built.
PACKAGE ?= -e .
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed
TESTABLE := $(VENV)/.testable
TOOLS := build/tools
PEERS := build/peers
TRL := build/trl
SECONDS ?= 60
# The tests start many Pythons, and each would compile the whole package anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo wheel test test-kernel test-neon fuzz bench

demo: $(INSTALLED)
	$(BIN)/tokenmill build demo -o demo
	$(BIN)/tokenmill show "def tokenize(self, text):" --tokenizer demo/tokenizer/stdlib
	@echo
	@echo "The dataset is in demo/. Read its card: demo/README.md"
	@echo "Next, train a small model on it:"
	@echo "  source $(BIN)/activate && pip install torch"
	@echo "  python examples/train.py demo"

# One wheel in dist/, for Python 3.11 and later. It is built from the sdist, which checks that too.
wheel: $(TOOLS)/.installed
	rm -rf build/wheel
	$(TOOLS)/bin/python -m build --outdir build/wheel
	$(TOOLS)/bin/abi3audit --strict --summary build/wheel/*.whl
	PATH="$(CURDIR)/$(TOOLS)/bin:$$PATH" auditwheel repair --wheel-dir dist build/wheel/*.whl

test: $(TESTABLE)
	$(BIN)/pytest -q -n auto --dist worksteal -m "not slow"

# The kernel's own tests, under ASan with UBSan and under TSan.
test-kernel:
	$(MAKE) -C tests/kernel sanitized threads

# The same on other CPUs. Needs Debian's qemu-user and g++-aarch64-linux-gnu.
test-neon:
	$(MAKE) -C tests/kernel neon no-avx2

# Needs clang with libFuzzer.
fuzz: $(TESTABLE)
	$(MAKE) -C tests/kernel fuzz SECONDS=$(SECONDS)
	TOKENMILL_FUZZ=$$(($(SECONDS) / 10 + 1)) $(BIN)/pytest -q -n auto -m fuzz

# make bench CORPORA="books.txt world.txt code.txt". It rewrites the figures in the docs.
bench: $(INSTALLED) $(PEERS)/.installed $(TRL)/.installed
	$(if $(CORPORA),,$(error name the text files to measure on: make bench CORPORA="a.txt b.txt"))
	$(BIN)/python -m compileall -q src
	$(BIN)/python bench/run.py --peers-python $(PEERS)/bin/python --work build/bench $(RUN_FLAGS) $(CORPORA)
	$(BIN)/python bench/scaling.py --peers-python $(PEERS)/bin/python --work build/bench $(CORPORA)
	$(BIN)/python bench/properties.py --peers-python $(PEERS)/bin/python --trl-python $(TRL)/bin/python --work build/bench $(CORPORA)
	$(BIN)/python bench/report.py build/bench/results.json docs/performance.md README.md

# Of all that pip says, only the compiler's progress is shown, unless it fails.
$(INSTALLED): pyproject.toml CMakeLists.txt $(shell find src/kernel)
	@echo "Installing into $(VENV). From source, compiling the kernel takes about two minutes..."
	@$(PYTHON) -m venv $(VENV)
	@$(BIN)/pip install -v $(PACKAGE) 2>&1 | tee $(VENV)/install.log \
		| grep --line-buffered -oE '\[[ 0-9/%]+\] (Building|Linking)|^Installing collected packages'; \
		[ "$${PIPESTATUS[0]}" = 0 ] || { tail -n 60 $(VENV)/install.log; exit 1; }
	@touch $@

# By name, which finds the copy just installed, so that nothing is compiled again.
$(TESTABLE): $(INSTALLED)
	$(BIN)/pip install -q "tokenmill[test]"
	touch $@

$(TOOLS)/.installed:
	$(PYTHON) -m venv $(TOOLS)
	$(TOOLS)/bin/pip install -q abi3audit auditwheel build patchelf
	touch $@

$(PEERS)/.installed: bench/requirements.txt
$(TRL)/.installed: bench/requirements-trl.txt
$(PEERS)/.installed $(TRL)/.installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install -q -r $<
	touch $@
