name: Set up orch
description: Installs the orch that this action came with.

inputs:
  constraints:
    description: A pip constraints file.
    default: ""
  versions:
    description: Another job's output `versions`, to install just what that job did.
    default: ""

outputs:
  versions:
    description: NAME==VERSION for each installed package, with spaces between them.
    value: ${{ steps.record.outputs.versions }}

runs:
  using: composite
  steps:
    # The oldest that orch supports, so that `versions` can be installed on any runner's own.
    - uses: actions/setup-python@v6
      id: python
      continue-on-error: ${{ runner.environment == 'self-hosted' }}
      with:
        python-version: "3.11"
    # setup-python has builds for no Linux but Ubuntu.
    - name: Use the runner's own Python
      id: own-python
      if: steps.python.outcome == 'failure'
      shell: bash
      run: | # zizmor: ignore[github-env] the path is the runner's own
        python3 -m venv --clear "$RUNNER_TEMP/orch-python"
        echo "$RUNNER_TEMP/orch-python/bin" >>"$GITHUB_PATH"
    - id: install
      shell: python
      env:
        CONSTRAINTS: ${{ inputs.constraints }}
        VERSIONS: ${{ inputs.versions }}
      run: |
        import os, pathlib, subprocess, sys
        pins = pathlib.Path(os.environ["RUNNER_TEMP"], "orch-versions.txt")
        pins.write_text("\n".join(os.environ["VERSIONS"].split()))
        flags = [f"--constraint={file}" for file in (pins, os.environ["CONSTRAINTS"]) if file]
        source = pathlib.Path(os.environ["GITHUB_ACTION_PATH"], "../../..").resolve()
        pip = [sys.executable, "-m", "pip"]
        wanted = f"{source}[onnx,tflite,wasm]"
        sys.exit(subprocess.call([*pip, "install", "--quiet", *flags, wanted]))
    - id: record
      shell: python
      run: |
        import importlib.metadata, os
        installed = importlib.metadata.distributions()
        pins = {f"{each.name}=={each.version}" for each in installed if each.name != "orch"}
        with open(os.environ["GITHUB_OUTPUT"], "a") as output:
            print("versions=" + " ".join(sorted(pins)), file=output)
