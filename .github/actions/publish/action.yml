# An action and not a reusable workflow, so that the attestations name the caller as their signer.
name: Publish a release
description: Attests the archives that build.yml made, and attaches them to the tag's release.

inputs:
  artifact:
    description: The output `artifact` of build.yml.
    default: orch.dist
  extra-artifact:
    description: An artifact of more files to attach. They get checksums and attestations too.
    default: ""
  attest:
    description: Whether to attest the files. A private repository needs GitHub Enterprise Cloud.
    default: ${{ !github.event.repository.private }}

runs:
  using: composite
  steps:
    - uses: actions/download-artifact@v8
      with:
        name: ${{ inputs.artifact }}
        path: orch.work/dist
    - name: Check the archives
      id: check
      shell: bash
      run: cd orch.work/dist && sha256sum --check --strict SHA256SUMS
    - uses: actions/download-artifact@v8
      if: inputs.extra-artifact != ''
      with:
        name: ${{ inputs.extra-artifact }}
        path: orch.work/extra
    - name: Add the extra files
      id: extra
      if: inputs.extra-artifact != ''
      shell: bash
      # ln fails if the release has a file of that name.
      run: |
        cd orch.work/extra
        ln -- * ../dist
        sha256sum -- * >>../dist/SHA256SUMS
    - name: Write the notes
      id: notes
      shell: python
      run: |
        import json, pathlib, re
        index = json.loads(pathlib.Path("orch.work/dist/release.json").read_bytes())
        lines = ["| archive | verification | runner |", "|---|---|---|"]
        for entry in index["builds"] + index["universal"]:
            status, runner = entry["verification"]["status"], entry["verification"]["runner"]
            runner = re.sub("[^A-Za-z0-9 -]", lambda m: f"&#{ord(m[0])};", runner or "none")
            lines.append(f"| `{entry['archive']}` | {status} | {runner} |")
        pathlib.Path("orch.work/notes.md").write_text("\n".join(lines) + "\n")
    - uses: actions/attest@v4
      if: inputs.attest == 'true'
      with:
        subject-checksums: orch.work/dist/SHA256SUMS
    - uses: actions/attest@v4
      if: inputs.attest == 'true'
      with:
        subject-path: |
          orch.work/dist/SHA256SUMS
          orch.work/dist/release.json
    # A tag that was made on the Releases page has its release already, with its own notes.
    # A file that it has already is never replaced.
    - name: Publish
      id: publish
      shell: bash
      env:
        GH_TOKEN: ${{ github.token }}
        GH_REPO: ${{ github.repository }}
      run: |
        cd orch.work
        if before=$(gh release view --json body --jq .body -- "$GITHUB_REF_NAME"); then
          printf '%s\n\n' "$before" | cat - notes.md >body.md
          gh release upload -- "$GITHUB_REF_NAME" dist/*
          gh release edit --notes-file body.md -- "$GITHUB_REF_NAME"
        else
          early=false
          if [[ $GITHUB_REF_NAME =~ [0-9][-.]?(alpha|beta|rc|pre|dev) ]]; then early=true; fi
          gh release create --verify-tag --notes-file notes.md --prerelease="$early" \
            -- "$GITHUB_REF_NAME" dist/*
        fi
