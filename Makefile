# Every target fetches the tools it needs. docs/testing.md describes the test levels.

# One set of flags for every cargo command: another would compile the dependencies again.
CARGO_FLAGS := --workspace --locked --all-features
TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
export PATH := $(shell tools/fetch --path):$(PATH)

LAB := tests/lab/lab
IN_LAB := tests/lab/with-lab $(LAB) inside
LAB_TESTS := cargo test $(CARGO_FLAGS) --offline --test lab -- --test-threads 1
# Test targets that need servers say so with required-features; the others belong to the unit level.
SERVERLESS_TESTS = $$(cargo metadata --no-deps --format-version 1 | \
	jq -r '.packages[].targets[] | select(.kind == ["test"] and (."required-features" | not)) | "--test=" + .name')
SCRIPTS = $$(grep -rIlE '^.!(/usr/bin/env |/bin/)(ba)?sh$$' --exclude-dir=target --exclude-dir=.git --exclude='*.md' --exclude='*.rs' .)
ROUNDS ?= 30
PROFILE := release
DIST := dist
KREW_MANIFEST := krew-manifest.yaml

.NOTPARALLEL:
.PHONY: help demo test lint unit loopback lab soak build rust

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1|\2/p' Makefile | awk -F'|' '{ printf "make %-9s %s\n", $$1, $$2 }'
	@echo 'FILTER=WORD runs only the tests with WORD in their name. KEEP=1 leaves the lab up, and uses it again.'

demo: build ## Watch a scale be denied, then etcd grow and shrink under a writing client
	@if $(LAB) check; then LAB_NODES='1 1' $(IN_LAB) tests/demo; else \
		echo 'Showing the denial with servers on loopback instead.'; \
		tools/fetch etcd kubernetes helm && $(TARGET_DIR)/debug/loopback-demo; fi

test: lint unit loopback lab ## Run format, lint and all tests

lint: rust ## Check format, clippy, the scripts, the chart, the workflows and the dependencies
	@tools/fetch actionlint cargo-deny helm promtool shellcheck
	cargo fmt --all --check
	@echo shellcheck $(SCRIPTS) && shellcheck $(SCRIPTS)
	helm lint --strict charts/etcd-guard
	helm template charts/etcd-guard --set prometheusRule.enabled=true --show-only templates/monitoring.yaml | \
		sed '1,/^spec:/d' | promtool check rules /dev/stdin
	actionlint .github/workflows/*.yaml
	cargo deny --locked check bans licenses sources
	cargo clippy $(CARGO_FLAGS) --all-targets -- -D warnings

unit: rust ## Run the tests that need no server
	@tools/fetch jq helm
	cargo test $(CARGO_FLAGS) --lib --bins $(SERVERLESS_TESTS) -- $(FILTER)
	cargo test $(CARGO_FLAGS) --doc -- $(FILTER)

loopback: build ## Run the tests on real etcd and kube-apiserver, without root
	@tools/fetch etcd kubernetes helm
	cargo test $(CARGO_FLAGS) --test loopback --test oracle -- --test-threads 4 $(FILTER)

lab: build ## Run the tests on a real four-node cluster
	@if $(LAB) check; then cargo test $(CARGO_FLAGS) --test lab --no-run && \
		if $(LAB_TESTS) --list $(FILTER) | grep ^release:: >/dev/null; then tests/lab/build-release; fi && \
		$(IN_LAB) $(LAB_TESTS) $(FILTER); \
	elif [ -n "$$CI" ]; then echo 'In CI the lab tests may not be skipped.' >&2; exit 1; \
	else echo 'Skipping the lab tests.'; fi

soak: build ## Run the deeper model check, then long chaos on the lab (ROUNDS=30, and SEED=N to repeat a run)
	cargo test $(CARGO_FLAGS) --lib -- --ignored --nocapture quorum::tests::model
	@$(LAB) check
	cargo test $(CARGO_FLAGS) --test lab --no-run
	CHAOS_ROUNDS=$(ROUNDS) CHAOS_SEED=$(or $(SEED),$$(date +%s)) $(IN_LAB) $(LAB_TESTS) --nocapture chaos::$(FILTER)

.PHONY: bench
bench: rust ## Measure release builds of both programs beside their baselines (docs/benchmarks.md)
	@tools/fetch etcd kubernetes helm
	$(if $(ETCD_GUARD_BIN),,cargo build --release --locked -p kubectl-etcd -p etcd-guard)
	ETCD_GUARD_BIN=$(abspath $(or $(ETCD_GUARD_BIN),$(TARGET_DIR)/release)) cargo test $(CARGO_FLAGS) --bench bench -- $(FILTER)

.PHONY: dist
dist: rust $(if $(filter dev,$(PROFILE)),build) ## Package the plugin and the chart in dist/, and fill in krew-manifest.yaml
	@tools/fetch jq helm
	$(if $(filter dev,$(PROFILE)),,cargo build --locked --profile $(PROFILE) --package kubectl-etcd)
	tools/dist $(DIST) $(KREW_MANIFEST) $(TARGET_DIR)/$(PROFILE:dev=debug)/kubectl-etcd

# --examples brings in the features of the dev-dependencies, so that the tests can use this same build.
build: rust ## Build both programs, unoptimised
	cargo build $(CARGO_FLAGS) --bins --examples

rust:
	@command -v cargo >/dev/null || { echo 'cargo is missing; get it from https://rustup.rs' >&2; exit 1; }
