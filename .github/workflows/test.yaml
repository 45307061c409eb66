# All but the lab, which needs a Debian host with cgroup v1. On such a host, .ci/run runs everything.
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
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo apt-get update && sudo apt-get install --yes --no-install-recommends prometheus
      - run: rustup update stable
      - run: make lint unit loopback
