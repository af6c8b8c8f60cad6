# Every target builds .venv first if it is missing or older than the lists of packages.

CANDIDATES := python3 python3.14 python3.13 python3.12 python3.11 python3.15
NEW_ENOUGH := -c 'import sys; sys.exit(sys.version_info < (3, 11))'
# 3.15 comes last, since it lacks some wheels: see "Python versions" in docs/cli.md.
# Debian ships ensurepip, which venv needs, apart.
READY := -c 'import ensurepip, sys; sys.exit(not (3, 11) <= sys.version_info < (3, 15))'
HAS_CEL_WHEEL := -c 'import sys, sysconfig; sys.exit(sys.version_info >= (3, 15) and sysconfig.get_platform() != "linux-x86_64")'
first_python = $(shell for p in $(CANDIDATES); do \
	if $$p $(1) 2>/dev/null; then echo $$p; exit; fi; done)
PYTHON ?= $(or $(call first_python,$(READY)),$(call first_python,$(NEW_ENOUGH)),python3)

BIN := .venv/bin
INSTALLED := .venv/.installed
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-compile \
	--constraint constraints.txt

.PHONY: install redis-or-lua demo test test-slow test-environments lint chaos bench bench-peers constraints

install: $(INSTALLED)

demo: redis-or-lua
	@$(BIN)/forge demo

# Without cached bytecode, which many container images turn off, each process compiles every SDK.
PYTEST := PYTHONDONTWRITEBYTECODE= $(BIN)/python -m pytest -n 4 --dist loadgroup --no-loadscope-reorder

test: redis-or-lua
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: redis-or-lua
	$(PYTEST) -m slow $(ARGS)

# Frameworks and programs that some tests run Forge against. Without them, those tests skip.
SIDES := $(basename $(notdir $(wildcard tests/environments/*.txt tests/environments/*.npm)))
test-environments: $(SIDES:%=.venv/sides/%/.installed)

.venv/sides/%/.installed: tests/environments/%.txt | $(INSTALLED)
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D)/bin/python --requirement $<
	@touch $@

# One name@version a line.
.venv/sides/%/.installed: tests/environments/%.npm
	rm -rf $(@D) && mkdir -p $(@D)
	npm install --prefix $(@D) --no-package-lock --no-audit --no-fund --loglevel error $$(grep -v '^#' $<)
	@touch $@

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: $(INSTALLED)
	$(BIN)/python -m chaos $(ARGS)

bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

bench-peers: $(INSTALLED)
	$(BIN)/uv venv --quiet --allow-existing --python $(BIN)/python .venv/peers
	$(BIN)/uv pip install --quiet --python .venv/peers/bin/python --requirement benchmarks/peers/requirements.txt
	.venv/peers/bin/python -m benchmarks.peers $(BIN)/python $(ARGS)

# Pins for every platform and Python. Existing pins stay unless ARGS=--upgrade.
constraints: $(INSTALLED)
	$(BIN)/uv pip compile pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file constraints.txt $(ARGS)

$(BIN)/pip:
	@$(PYTHON) $(NEW_ENOUGH) 2>/dev/null || { \
		echo "Forge needs Python 3.11 or later, but $(PYTHON) is: $$($(PYTHON) --version 2>&1)"; \
		echo "Install a newer one, or name yours: make PYTHON=/path/to/python"; exit 1; } >&2
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Forge and its packages into .venv..."
	@$(BIN)/python $(HAS_CEL_WHEEL) || { \
		echo "With this Python and platform, pip compiles common-expression-language, which needs Rust."; \
		echo "To avoid that, install Python 3.14, remove .venv, and run make again."; }
	@$(PIP_INSTALL) --editable '.[dev]'
	@touch $@

# Forge's scripts run in a Redis server, or else in lupa, which Python 3.15 does not get by default.
# Unoptimised and without LuaJIT, it builds five times as fast. pip must not cache that for others.
redis-or-lua: $(INSTALLED)
	@command -v redis-server >/dev/null || command -v valkey-server >/dev/null || \
		$(BIN)/python -c 'import lupa' 2>/dev/null || { \
		echo "Neither redis-server nor valkey-server is on PATH. Forge's in-memory stand-in needs lupa,"; \
		echo "so pip will try to build that, in a minute or two. With either server, nothing is built."; \
		CFLAGS="$$CFLAGS -O0" LUPA_NO_LUAJIT=true \
		$(PIP_INSTALL) --no-cache-dir --editable '.[lua]' >.venv/lupa.log 2>&1; } || { \
		echo "lupa could not be installed (see .venv/lupa.log). Do one of these, then run make again:"; \
		echo "  - Install a server: apt install redis-server, dnf install valkey, or brew install valkey."; \
		echo "  - Install Python 3.14, for which lupa comes ready built, and remove .venv."; \
		echo "  - Install a C compiler and Python's headers."; exit 1; } >&2
