# Builds and verifies recipes/ for every target, and shows what a pull request changes.
# Make `kernels / package` a required check. orch's docs/releasing.md lists the inputs.
name: Kernels

on:
  pull_request:
  push:
    branches: [main, master]

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  kernels:
    uses: <repository>/.github/workflows/build.yml@<ref>
    with:
      cache: true
