name: Release

on:
  push:
    tags: ["v*"]

permissions: {}

jobs:
  build:
    permissions:
      contents: read
    uses: ./.github/workflows/build.yml
    with:
      constraints: .github/constraints.txt

  publish:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write # to create the release
      id-token: write # to sign the attestations
      attestations: write # to store them
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: ${{ needs.build.outputs.artifact }}
          path: dist
      - name: Check the archives
        id: check
        run: cd dist && sha256sum --check --strict SHA256SUMS
      - name: Write the notes
        id: notes
        shell: python
        run: |
          import json, pathlib, re
          lines = ["| archive | verification | runner |", "|---|---|---|"]
          for build in json.loads(pathlib.Path("dist/release.json").read_bytes())["builds"]:
              status, runner = build["verification"]["status"], build["verification"]["runner"]
              runner = re.sub("[^A-Za-z0-9 -]", lambda m: f"&#{ord(m[0])};", runner or "none")
              lines.append(f"| `{build['archive']}` | {status} | {runner} |")
          pathlib.Path("notes.md").write_text("\n".join(lines) + "\n")
      - uses: actions/attest@v4
        with:
          subject-checksums: dist/SHA256SUMS
      - uses: actions/attest@v4
        with:
          subject-path: |
            dist/SHA256SUMS
            dist/release.json
      # A tag that was made on the Releases page has its release already, with its own notes.
      # A file that it has already is never replaced.
      - name: Publish
        id: publish
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          if before=$(gh release view --json body --jq .body -- "$GITHUB_REF_NAME"); then
            printf '%s\n\n' "$before" | cat - notes.md >body.md
            gh release upload -- "$GITHUB_REF_NAME" dist/*
            gh release edit --notes-file body.md -- "$GITHUB_REF_NAME"
          else
            gh release create --verify-tag --notes-file notes.md -- "$GITHUB_REF_NAME" dist/*
          fi
