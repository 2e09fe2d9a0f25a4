# Each target first installs what it lacks. For example: make test PYTEST_ARGS='-x -k memory'
PYTEST_ARGS ?=
SERVE_ARGS ?=
BENCH_ARGS ?=
IMAGE ?= standard
COMPOSE ?= docker compose

BIN := .venv/bin
NEED := scripts/install-system-packages
# --inexact leaves the bench group in place once it has been installed.
SYNC := scripts/uv sync --locked --inexact --compile-bytecode
DOCKER_TESTS := $(BIN)/python -m pytest -p tests.docker.plugin tests/docker tests/containment tests/languages \
	tests/library/test_session.py

.PHONY: up down test-deploy setup serve test test-security test-vm test-docker rootfs lint bench build editor
# Two package managers at once would fight over their locks.
.NOTPARALLEL:

setup: .venv/.synced

serve: setup
	@$(NEED) serve
	exec $(BIN)/stockade serve $(SERVE_ARGS)

test: setup
	@$(NEED) serve test
	$(BIN)/pytest tests --ignore=tests/vm --ignore=tests/docker --ignore=tests/deploy $(PYTEST_ARGS)

test-security: setup
	@$(NEED) serve test
	$(BIN)/pytest tests/containment $(PYTEST_ARGS)

test-vm: setup
	@$(NEED) serve test vm images docker
	$(BIN)/pytest tests/vm --numprocesses=2 --dist=loadgroup $(PYTEST_ARGS)

test-deploy: setup .cache/deploy-tools/.made
	PATH=$(CURDIR)/.cache/deploy-tools/bin:$$PATH $(BIN)/pytest tests/deploy $(PYTEST_ARGS)

up:
	deploy/up $(COMPOSE)

down:
	cd deploy && $(COMPOSE) down

test-docker: setup
	@$(NEED) serve images docker
	$(DOCKER_TESTS) --runtime=runc $(PYTEST_ARGS)
	$(DOCKER_TESTS) --runtime=runsc $(PYTEST_ARGS)

rootfs: setup
	@$(NEED) images
	$(BIN)/stockade image build $(IMAGE) --output dist/$(IMAGE)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src
	$(BIN)/lint-imports

bench: setup .venv/.synced-bench
	@$(NEED) serve bench images docker
	$(BIN)/python -m bench $(BENCH_ARGS)

build:
	scripts/uv build

# Rebuilds the console's editor, which is committed so that installing needs no Node.
editor:
	cd scripts/editor && npm ci --ignore-scripts && npm run build

# Debian has no cosign or Kubernetes server, and only the first Compose.
.cache/deploy-tools/.made: Makefile
	micromamba create --yes --quiet --prefix $(CURDIR)/$(@D) --channel conda-forge \
		cosign docker-compose etcd kubernetes-client kubernetes-server
	@touch $@

.venv/.synced: pyproject.toml uv.lock
	$(SYNC)
	$(BIN)/python scripts/compile_bytecode.py
	@touch $@

.venv/.synced-bench: .venv/.synced
	$(SYNC) --group bench
	@touch $@
