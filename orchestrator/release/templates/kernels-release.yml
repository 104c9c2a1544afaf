# On a tag such as v1.2.0, builds and verifies recipes/ afresh, and publishes the archives.
# The tag must be every recipe's `version`. orch's docs/releasing.md lists the inputs.
name: Release kernels

on:
  push:
    tags: ["v*"]

permissions: {}

jobs:
  build:
    permissions:
      contents: read
    uses: <repository>/.github/workflows/build.yml@<ref>

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write # to create the release
      id-token: write # to sign the attestations
      attestations: write # to store them
    steps:
      - uses: <repository>/.github/actions/publish@<ref>
        with:
          artifact: ${{ needs.build.outputs.artifact }}
