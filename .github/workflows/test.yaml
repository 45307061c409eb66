# All but the lab, which needs a host with cgroup v1. On such a host, .ci/run includes it.
name: Test

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    # etcd 3.5.16 and 3.5.30 come from Debian.
    container: {image: "rust:1.95-trixie", options: --init}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        targets: [lint unit compat, loopback, oldest]
    steps:
      # `make compat` needs the last release's commit.
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - uses: mamba-org/setup-micromamba@v2
      - run: |
          git config --global --add safe.directory "$GITHUB_WORKSPACE"
          apt-get update
          rustup component add clippy rustfmt
      - run: make ${{ matrix.targets }}
