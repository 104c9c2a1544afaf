# orch's own release. `orch init --github` writes the one for a project that uses orch.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - name: Compare the tag with orch's version
        id: version
        shell: python
        run: |
          import os, runpy, sys
          tag, file = os.environ["GITHUB_REF_NAME"], "orchestrator/__init__.py"
          version = runpy.run_path(file)["__version__"]
          if tag != f"v{version}":
              sys.exit(f"The tag is {tag}, but {file} has version {version}.")

  test:
    needs: version
    uses: ./.github/workflows/ci.yml

  build:
    needs: test
    uses: ./.github/workflows/build.yml
    with:
      constraints: .github/constraints.txt
      # The tag is orch's version. The starters have their own, which users' projects begin with.
      check-tag: false

  wheel:
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - name: Build the wheel
        id: wheel
        run: python -m pip wheel --no-deps --wheel-dir dist .
      - uses: actions/upload-artifact@v7
        with:
          name: wheel
          path: dist/*.whl
          if-no-files-found: error
          overwrite: true

  publish:
    needs: [build, wheel]
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write # to create the release
      id-token: write # to sign the attestations
      attestations: write # to store them
    steps:
      - uses: actions/checkout@v7
        with:
          sparse-checkout: .github/actions/publish
          persist-credentials: false
      - uses: ./.github/actions/publish
        with:
          artifact: ${{ needs.build.outputs.artifact }}
          extra-artifact: wheel
