name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12", "3.13"]
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run

  hosts:
    strategy:
      fail-fast: false
      matrix:
        runner: [macos-15, windows-2025]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install ".[test]"
      - run: python -m pytest tests/verify/hosts/test_this_host.py
      - run: orch build

  # With no QEMU on the host, orch builds its image from the Dockerfile.
  docker:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: >-
          orch build --runner docker --require-verified
          --target x86_64-sse2 --target x86_64-avx2 --target aarch64-neon --target armv7-neon
          --target x86_64-avx512 --target aarch64-sve256 --target riscv64-rvv
          --target riscv32-imc --target cortex-m4 --target cortex-m55

  # A release builds them itself, without the cache.
  recipes:
    if: github.ref_type != 'tag'
    uses: ./.github/workflows/build.yml
    with:
      cache: true
