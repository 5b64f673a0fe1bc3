# K8S_VERSION=1.30.3 picks another Kubernetes; scripts/tools.sh holds the default.
CARGO ?= cargo
export STORAGE_MIGRATOR_BIN ?= $(abspath $(or $(CARGO_TARGET_DIR),target))/debug/storage-migrator

# The end-to-end targets that read ../shared/corpus, and all the others.
CORPUS_TESTS := corpus incidents
# These measure latency. The others wait so much that two of them can share a core.
TIMED_TESTS := faults neighbour
THREADS ?= $(shell echo $$((2 * $$(getconf _NPROCESSORS_ONLN))))
ALL_TESTS := $(basename $(notdir $(wildcard e2e/tests/*.rs))) $(patsubst e2e/tests/%/main.rs,%,$(wildcard e2e/tests/*/main.rs))
E2E = $(CARGO) test --locked --no-fail-fast -p e2e $(addprefix --test ,$(sort $(1)))

.PHONY: build tools demo sandbox test test-fast test-e2e test-corpus test-oldest test-matrix lint

build:
	$(CARGO) build --locked

tools:
	@scripts/tools.sh >/dev/null

demo: build tools
	@$(CARGO) run --locked --quiet -p e2e --example demo

sandbox: build tools
	@$(CARGO) run --locked --quiet -p e2e --example sandbox

test: test-fast test-e2e

# Every decision, and the layers. It starts no control plane.
test-fast:
	$(CARGO) test --locked

test-e2e: build tools
	$(call E2E,$(filter-out $(CORPUS_TESTS) $(TIMED_TESTS),$(ALL_TESTS))) -- --test-threads $(THREADS)
	$(call E2E,$(TIMED_TESTS))

test-corpus: build tools
	$(call E2E,$(filter $(CORPUS_TESTS),$(ALL_TESTS)))

# The core stories, on the oldest Kubernetes that is supported.
test-oldest: build
	KUBEBUILDER_ASSETS= K8S_VERSION=1.25.3 $(call E2E,cli controller saved upgrade) -- --test-threads $(THREADS) \
		migrate:: automatic:: restore:: journey:: versions::

test-matrix:
	KUBEBUILDER_ASSETS= $(MAKE) test-e2e K8S_VERSION=1.25.3
	KUBEBUILDER_ASSETS= $(MAKE) test-e2e K8S_VERSION=1.30.3

lint:
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	bin=$$(scripts/tools.sh shellcheck) && "$$bin/shellcheck" .ci/run scripts/*.sh

.PHONY: generate check-generated lint-workflows lint-dependencies dist test-dist test-cluster

generate: build
	scripts/generate.sh

check-generated: build
	scripts/generate.sh --check

# actionlint checks the workflows' scripts only if it finds shellcheck.
lint-workflows:
	actionlint=$$(scripts/tools.sh actionlint) && shellcheck=$$(scripts/tools.sh shellcheck) && \
		"$$actionlint/actionlint" -shellcheck "$$shellcheck/shellcheck"

# Advisories are left out, as their database takes the internet and changes from day to day.
lint-dependencies:
	bin=$$(scripts/tools.sh cargo-deny) && "$$bin/cargo-deny" --locked check bans licenses sources

dist:
	rm -rf dist
	scripts/dist-binary.sh
	scripts/dist-bundle.sh dist

# Needs docker and kind. There is no default context.
test-cluster:
	scripts/test-cluster.sh "$$KIND_CONTEXT"

# Needs root, buildah, promtool and lua5.1.
test-dist: build tools dist
	$(call E2E,packaging) -- --ignored
	scripts/test-install.sh

.PHONY: bench

# CASES="loopback delayed" picks cases; e2e/examples/bench/settings.rs has the other variables. Needs GNU time.
bench: tools
	$(CARGO) build --locked --release
	STORAGE_MIGRATOR_BIN=$(abspath $(or $(CARGO_TARGET_DIR),target))/release/storage-migrator \
		$(CARGO) run --locked --release -p e2e --example bench -- $(CASES)

.PHONY: soak

# A failure prints the SOAK_SEED that repeats it.
SOAK_ROUNDS ?= 100
soak: build tools
	SOAK_SEED=$(or $(SOAK_SEED),$$(date +%s)) SOAK_ROUNDS=$(SOAK_ROUNDS) $(call E2E,soak) -- --nocapture

.PHONY: test-large

# A release of 50 MiB, input that is made to use up memory, 64 MiB of saved values, and a long pass.
test-large: build tools
	$(call E2E,controller input saved) -- --ignored
