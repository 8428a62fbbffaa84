PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
LABEL_STUDIO_VENV ?= .venv-label-studio
LLM_SERVERS ?= .venv-llm-servers
LABEL_STUDIO_DATA ?= lightning_logs/label-studio
LABEL_STUDIO_PORT ?= 8080
# What differs between systems is in the standard library. Reading torch's types again would take 15 times as long.
OWN_CODE_ONLY := --no-site-packages --no-warn-unused-ignores --disable-error-code has-type

.PHONY: install demo test test-slow check gpu-check docs label-studio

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

# Needs `soffice` (LibreOffice), `chromium` and `micromamba` on the PATH, and downloads SmolLM2-360M.
test-slow: install $(LABEL_STUDIO_VENV)/bin/label-studio $(LLM_SERVERS)/llama.cpp $(LLM_SERVERS)/ollama
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[label-studio,four-bit]' gguf
	LABEL_STUDIO_VENV=$(LABEL_STUDIO_VENV) LLM_SERVERS=$(LLM_SERVERS) $(BIN)/pytest -m slow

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

# An environment each, since Ollama crashes on llama.cpp's libraries.
$(LLM_SERVERS)/%:
	micromamba create --yes --quiet --prefix $(abspath $@) --channel conda-forge '$*=*=cpu*'

# The variables turn off its calls home.
label-studio: $(LABEL_STUDIO_VENV)/bin/label-studio
	COLLECT_ANALYTICS=false LATEST_VERSION_CHECK=false SENTRY_DSN= FRONTEND_SENTRY_DSN= \
	$(LABEL_STUDIO_VENV)/bin/label-studio start --no-browser --internal-host 127.0.0.1 \
		--port $(LABEL_STUDIO_PORT) --data-dir $(abspath $(LABEL_STUDIO_DATA)) $(LABEL_STUDIO_FLAGS)
