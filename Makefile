PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LABEL_STUDIO_VENV ?= .venv-label-studio
LLM_SERVERS ?= .venv-llm-servers
PAGE_TOOLS ?= .venv-page-tools
LABEL_STUDIO_DATA ?= lightning_logs/label-studio
LABEL_STUDIO_PORT ?= 8080
# What differs between systems is in the standard library. Reading torch's types again would take 15 times as long.
OWN_CODE_ONLY := --no-site-packages --no-warn-unused-ignores --disable-error-code has-type

.PHONY: install demo test test-slow test-page check gpu-check docs label-studio

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet $(PIP_FLAGS) --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/imfl fit --config demo --run_dir lightning_logs/demo
	@echo
	@echo "See the curves:   $(BIN)/tensorboard --logdir lightning_logs/demo"
	@echo "Your own file:    $(BIN)/imfl init FILE    (docs/how-to/label-your-own-data.md)"

test: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist worksteal

# Needs what test-page does, and `soffice` (LibreOffice) and `micromamba` on the PATH. It downloads SmolLM2-360M.
test-slow: test-page $(LABEL_STUDIO_VENV)/bin/label-studio $(LLM_SERVERS)/llama.cpp $(LLM_SERVERS)/ollama
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[label-studio,four-bit]' gguf
	LABEL_STUDIO_VENV=$(LABEL_STUDIO_VENV) LLM_SERVERS=$(LLM_SERVERS) $(BIN)/pytest -m slow

# Every test of a file that opens a browser. Needs `chromium`, `firefox-esr`, `nginx`, `openssl` and `npm` on the PATH.
test-page: PAGE_TESTS = $(BIN)/pytest -m "" $(shell grep -l browser_context tests/test_*.py)
test-page: export AXE_CORE = $(abspath $(PAGE_TOOLS))/node_modules/axe-core/axe.min.js
test-page: install $(PAGE_TOOLS)/node_modules/axe-core $(PAGE_TOOLS)/playwright
	PAGE_PROXY=nginx $(PAGE_TESTS)
	PAGE_BROWSER=firefox PYTHONPATH=$(abspath $(PAGE_TOOLS)) $(PAGE_TESTS)

check: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --platform linux
	$(BIN)/mypy --platform win32 $(OWN_CODE_ONLY) --cache-dir .mypy_cache/win32
	$(BIN)/mypy --platform darwin $(OWN_CODE_ONLY) --cache-dir .mypy_cache/darwin
	$(BIN)/lint-imports

gpu-check: install
	$(BIN)/pip install --quiet --constraint constraints.txt bitsandbytes
	$(BIN)/python -m benchmarks.gpu_check $(GPU_CHECK_FLAGS)

docs: install
	$(BIN)/python -m tests.config_reference
	$(BIN)/python -m tests.api_reference

$(LABEL_STUDIO_VENV)/bin/label-studio:
	$(PYTHON) -m venv $(LABEL_STUDIO_VENV)
	$(LABEL_STUDIO_VENV)/bin/pip install --quiet label-studio==1.23.2

$(PAGE_TOOLS)/node_modules/axe-core:
	npm install --silent --no-save --prefix $(PAGE_TOOLS) axe-core@4

# Playwright 1.66 sends a command that Firefox 153 does not know.
$(PAGE_TOOLS)/playwright: | install
	$(BIN)/pip install --quiet --target $(PAGE_TOOLS) playwright==1.63.0

# An environment each, since Ollama crashes on llama.cpp's libraries.
$(LLM_SERVERS)/%:
	micromamba create --yes --quiet --prefix $(abspath $@) --channel conda-forge '$*=*=cpu*'

# The variables turn off its calls home.
label-studio: $(LABEL_STUDIO_VENV)/bin/label-studio
	COLLECT_ANALYTICS=false LATEST_VERSION_CHECK=false SENTRY_DSN= FRONTEND_SENTRY_DSN= \
	$(LABEL_STUDIO_VENV)/bin/label-studio start --no-browser --internal-host 127.0.0.1 \
		--port $(LABEL_STUDIO_PORT) --data-dir $(abspath $(LABEL_STUDIO_DATA)) $(LABEL_STUDIO_FLAGS)
