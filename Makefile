# Every target fetches the tools it needs. docs/testing.md describes the test levels.

# One set of flags for every cargo command: another would compile the dependencies again.
CARGO_FLAGS := --workspace --locked --all-features
TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
export PATH := $(shell tools/fetch --path):$(PATH)

LAB := tests/lab/lab
IN_LAB := tests/lab/with-lab $(LAB) inside
LAB_TESTS := cargo test $(CARGO_FLAGS) --offline --test lab --
LOOPBACK_TESTS := cargo test $(CARGO_FLAGS) --test loopback -- --test-threads 4 \
	$$([ -n "$$CI" ] || command -v etcd-forky >/dev/null || echo --skip passwords::)
# Test targets that need servers say so with required-features; the others belong to the unit level.
SERVERLESS_TESTS = $$(cargo metadata --no-deps --format-version 1 | \
	jq -r '.packages[].targets[] | select(.kind == ["test"] and (."required-features" | not)) | "--test=" + .name')
SCRIPTS = $$(grep -rIlE '^.!(/usr/bin/env |/bin/)(ba)?sh$$' --exclude-dir=target --exclude-dir=.git --exclude='*.md' --exclude='*.rs' .)
ROUNDS ?= 6
PROFILE := release
DIST := dist
KREW_MANIFEST := krew-manifest.yaml

.NOTPARALLEL:
.PHONY: help demo test lint compat clippy unit loopback oldest lab soak build rust
.PHONY: all-tools all-targets loopback-programs oracle lab-release lab-shared lab-exclusive
MAKEFLAGS += --no-print-directory

help: ## List the targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1|\2/p' Makefile | awk -F'|' '{ printf "make %-17s %s\n", $$1, $$2 }'
	@echo 'FILTER=WORD runs only the tests with WORD in their name. KEEP=1 leaves the lab up, and uses it again.'

demo: build ## Watch a scale be denied, then etcd grow, shrink, and recover from two lost volumes; needs no root
	@tools/fetch etcd kubernetes helm
	@$(TARGET_DIR)/debug/demo

# Clippy is the compiler, so nothing compiles twice. No tests run beside the lab's: each of its nodes
# gets as much CPU as all of them together, and their reviews would run out of time.
test: export RUSTC_WORKSPACE_WRAPPER = $(shell rustup which clippy-driver 2>/dev/null || echo clippy-driver)
test: rust ## Run format, lint and all tests
	@tests/beside '$(MAKE) all-tools && $(MAKE) --assume-old=clippy lint' $(MAKE) all-targets
	@tests/beside '$(MAKE) oracle && nice $(MAKE) unit' $(MAKE) loopback-programs
	@$(MAKE) lab

# With a hundred Go programs on a few cores, more threads would only spend CPU on waking each other.
test lab: export GOMAXPROCS := 1
# Collecting garbage less often leaves more of the CPU to the tests.
test lab: export GOGC := 400
# Cutting a node's power leaves the host's page cache, so fsync would only add delay.
test lab: export ETCD_UNSAFE_NO_FSYNC := true
# Heartbeats are most of an idle member's work. The election timeout stays as it is.
test lab: export ETCD_HEARTBEAT_INTERVAL := 200

all-tools:
	@tools/fetch actionlint cargo-deny etcd etcd-forky helm helm-3 jq kubernetes promtool shellcheck \
		$$($(LAB) check 2>/dev/null && echo lab buildah)

# The second run compiles nothing, and repeats the warnings of the first.
all-targets:
	cargo build $(CARGO_FLAGS) --all-targets
	@! cargo build $(CARGO_FLAGS) --all-targets --quiet --message-format json | grep '"reason":"compiler-message"' >/dev/null || \
		{ echo 'Warnings are denied; see above.' >&2; exit 1; }

lint: rust clippy ## Check format, clippy, the scripts, the chart, the workflows and the dependencies
	@tools/fetch actionlint cargo-deny helm promtool shellcheck
	cargo fmt --all --check
	tools/layers
	@echo shellcheck $(SCRIPTS) && shellcheck $(SCRIPTS)
	helm lint --strict charts/etcd-guard
	helm template charts/etcd-guard --set prometheusRule.enabled=true --show-only templates/monitoring.yaml | \
		sed '1,/^spec:/d' | promtool check rules /dev/stdin
	promtool test rules tests/alerts.yaml
	actionlint .github/workflows/*.yaml
	cargo deny --locked check bans licenses sources

compat: rust ## Compile the programs of the last release against today's shared crate
	tools/check-compat

clippy: rust
	cargo clippy $(CARGO_FLAGS) --all-targets -- -D warnings

unit: rust ## Run the tests that need no server
	@tools/fetch jq helm
	cargo test $(CARGO_FLAGS) --lib --bins $(SERVERLESS_TESTS) -- $(FILTER)
	cargo test $(CARGO_FLAGS) --doc -- $(FILTER)

loopback: loopback-programs oracle ## Run the tests on real etcd and kube-apiserver, without root

loopback-programs: build ## The same, without the comparison of the rules with etcd
	@tools/fetch etcd etcd-forky kubernetes helm helm-3
	$(LOOPBACK_TESTS) $(FILTER)

oldest: build ## Run the loopback tests on the oldest Kubernetes that the chart accepts
	@tools/fetch etcd etcd-forky kubernetes-oldest helm helm-3
	PATH=$$(tools/fetch --path kubernetes-oldest):$$PATH $(LOOPBACK_TESTS) --skip since_1_33 $(FILTER)

oracle: build
	@tools/fetch etcd kubernetes helm
	cargo test $(CARGO_FLAGS) --test oracle -- --test-threads 5 $(FILTER)

lab: build ## Run the tests on a real cluster of two to four nodes
	@if $(LAB) check; then tools/fetch lab && \
		MEANWHILE='$(MAKE) lab-release' tests/lab/with-lab $(MAKE) lab-shared lab-exclusive; \
	elif [ -n "$$CI" ]; then echo 'In CI the lab tests may not be skipped.' >&2; exit 1; \
	else echo 'Skipping the lab tests: those in tests/lab, which need real kubelets.'; fi

lab-release:
	cargo test $(CARGO_FLAGS) --test lab --no-run
	@if $(LAB_TESTS) --list $(FILTER) | grep -E '::(chart|release)::' >/dev/null; then tests/lab/build-release; fi

lab-shared:
	$(LAB) inside $(LAB_TESTS) --test-threads 4 --skip exclusive:: $(FILTER)

lab-exclusive:
	$(LAB) inside $(LAB_TESTS) --test-threads 1 --skip shared:: $(FILTER)

soak: build ## Run the deeper model check, then long chaos and every recovery on the lab (ROUNDS=6, and SEED=N to repeat a run)
	cargo test $(CARGO_FLAGS) --lib -- --ignored --nocapture tests::model
	@$(LAB) check
	cargo test $(CARGO_FLAGS) --test lab --no-run
	CHAOS_ROUNDS=$(ROUNDS) CHAOS_SEED=$(or $(SEED),$$(date +%s)) $(IN_LAB) $(LAB_TESTS) --test-threads 1 --nocapture chaos::$(FILTER)
	EVERY_SURVIVOR=1 $(IN_LAB) $(LAB_TESTS) --test-threads 4 restore::on_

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
build: rust ## Build both programs, for development
	cargo build $(CARGO_FLAGS) --bins --examples

rust:
	@command -v cargo >/dev/null || { echo 'cargo is missing; get it from https://rustup.rs' >&2; exit 1; }
