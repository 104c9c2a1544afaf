# Builds, verifies and packages the calling repository's recipes. See docs/releasing.md.
#
# Text from inputs and recipes reaches a step only through `env`, and orch only as arguments.
name: Build recipes

on:
  workflow_call:
    inputs:
      recipes:
        description: Recipe files or folders, one on each line.
        type: string
        default: recipes
      runs-on:
        description: Runner labels in place of the targets' own, one [TARGET_GLOB=]LABELS on each line.
        type: string
        default: ""
      skip:
        description: Globs of the build ids to leave out, one on each line.
        type: string
        default: ""
      check-tag:
        description: On a tag, stop unless it is every recipe's version.
        type: boolean
        default: true
      licenses:
        description: Files for every archive, one on each line, in place of LICENSE and the like.
        type: string
        default: ""
      allow-unverified:
        description: Globs of the build ids that may be packaged without having run, one on each line.
        type: string
        default: ""
      constraints:
        description: A pip constraints file in your repository, to pin the tools that decide the bytes.
        type: string
        default: ""
      cache:
        description: Reuse builds and verdicts of earlier runs. Leave it off for a release.
        type: boolean
        default: false
      lfs:
        description: Fetch the files that Git LFS keeps, such as models.
        type: boolean
        default: true
      submodules:
        description: Fetch submodules. `recursive`, `true` for one level, or `false`.
        type: string
        default: recursive
      name:
        description: The prefix of the artifacts' names. Two calls in one run need different ones.
        type: string
        default: orch
    outputs:
      artifact:
        description: The artifact that holds the archives, SHA256SUMS and release.json.
        value: ${{ inputs.name }}.dist

permissions:
  contents: read

defaults:
  run:
    shell: python

env:
  RECIPES: ${{ inputs.recipes }}
  SKIP: ${{ inputs.skip }}
  ORCH_CACHE_DIR: orch.work/cache

jobs:
  plan:
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    outputs:
      matrix: ${{ steps.plan.outputs.matrix }}
      # Every other job installs just these, whatever is published in the meantime.
      versions: ${{ steps.setup.outputs.versions }}
    steps:
      - uses: actions/checkout@v7
        with:
          lfs: ${{ inputs.lfs }}
          submodules: ${{ inputs.submodules }}
          persist-credentials: false
      # The very commit of orch that the caller's `uses` names.
      - uses: actions/checkout@v7
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          path: orch.work/source
          persist-credentials: false
      - uses: ./orch.work/source/.github/actions/setup
        id: setup
        with:
          constraints: ${{ inputs.constraints }}
      - name: Plan
        id: plan
        env:
          RUNS_ON: ${{ inputs.runs-on }}
          CHECK_TAG: ${{ inputs.check-tag }}
        run: |
          import os, subprocess, sys
          recipes = [line for line in os.environ["RECIPES"].splitlines() if line]
          flags = [f"--runs-on={line}" for line in os.environ["RUNS_ON"].splitlines() if line]
          flags += [f"--skip={glob}" for glob in os.environ["SKIP"].split()]
          if os.environ["GITHUB_REF_TYPE"] == "tag" and os.environ["CHECK_TAG"] == "true":
              flags.append(f"--tag={os.environ['GITHUB_REF_NAME']}")
          plan = subprocess.run(["orch", "matrix", *flags, "--", *recipes], stdout=subprocess.PIPE)
          if plan.returncode:
              sys.exit(plan.returncode)
          with open(os.environ["GITHUB_OUTPUT"], "ab") as output:
              output.write(b"matrix=" + plan.stdout)

  build:
    name: ${{ matrix.name }}
    needs: plan
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    runs-on: ${{ matrix.runs_on }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
        with:
          lfs: ${{ inputs.lfs }}
          submodules: ${{ inputs.submodules }}
          persist-credentials: false
      - uses: actions/checkout@v7
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          path: orch.work/source
          persist-credentials: false
      - uses: ./orch.work/source/.github/actions/setup
        with:
          versions: ${{ needs.plan.outputs.versions }}
      - name: Install the emulators
        if: runner.os == 'Linux' && runner.environment == 'github-hosted'
        env:
          PACKAGES: ${{ toJSON(matrix.apt_packages) }}
        run: |
          import json, os, subprocess
          if packages := json.loads(os.environ["PACKAGES"]):
              apt = ["sudo", "apt-get", "--quiet", "--yes"]
              subprocess.check_call([*apt, "update"])
              subprocess.check_call([*apt, "install", "--no-install-recommends", *packages])
      - uses: actions/cache@v5
        if: inputs.cache
        with:
          path: orch.work/cache
          key: ${{ inputs.name }}/${{ matrix.name }}/${{ github.sha }}
          restore-keys: ${{ inputs.name }}/${{ matrix.name }}/
      # No --require-verified: `package` judges what was not run, and heeds `allow-unverified`.
      - name: Build and verify
        id: build
        env:
          ARGS: ${{ toJSON(matrix.args) }}
        run: |
          import json, os, subprocess, sys
          arguments = json.loads(os.environ["ARGS"])
          sys.exit(subprocess.call(["orch", "build", "--out=orch.work/build", *arguments]))
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: ${{ inputs.name }}.build.${{ matrix.name }}
          path: orch.work/build
          if-no-files-found: error
          retention-days: 7
          overwrite: true

  baseline:
    needs: plan
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    outputs:
      built: ${{ steps.upload.outputs.artifact-id != '' }}
    steps:
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          lfs: ${{ inputs.lfs }}
          submodules: ${{ inputs.submodules }}
          persist-credentials: false
      - uses: actions/checkout@v7
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          path: orch.work/source
          persist-credentials: false
      - uses: ./orch.work/source/.github/actions/setup
        with:
          versions: ${{ needs.plan.outputs.versions }}
      # The base may have no recipes yet, or the very fault that the pull request mends.
      - name: Build the base branch
        continue-on-error: true
        run: |
          import os, subprocess, sys
          recipes = [line for line in os.environ["RECIPES"].splitlines() if line]
          command = ["orch", "build", "--all-targets", "--no-verify", "--out=orch.work/baseline"]
          skip = [f"--skip={glob}" for glob in os.environ["SKIP"].split()]
          status = subprocess.call([*command, *skip, "--", *recipes])
          if status == 2 and skip:  # A glob may name builds that only the pull request has.
              status = subprocess.call([*command, "--", *recipes])
          sys.exit(status)
      - uses: actions/upload-artifact@v7
        id: upload
        with:
          name: ${{ inputs.name }}.baseline
          path: orch.work/baseline/**/manifest.json
          if-no-files-found: ignore
          retention-days: 7
          overwrite: true

  # GitHub counts a required check that was skipped as passed, so this one always runs.
  # After a failed build it goes on: the summary shows that build, and `orch package` refuses it.
  package:
    needs: [plan, build, baseline]
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - name: Require a plan
        id: planned
        env:
          PLAN: ${{ needs.plan.result }}
        run: |
          import os, sys
          if os.environ["PLAN"] != "success":
              sys.exit("Nothing was built. The job `plan` says why.")
      - uses: actions/checkout@v7
        with:
          lfs: ${{ inputs.lfs }}
          submodules: ${{ inputs.submodules }}
          persist-credentials: false
      - uses: actions/checkout@v7
        with:
          repository: ${{ job.workflow_repository }}
          ref: ${{ job.workflow_sha }}
          path: orch.work/source
          persist-credentials: false
      - uses: ./orch.work/source/.github/actions/setup
        with:
          versions: ${{ needs.plan.outputs.versions }}
      - uses: actions/download-artifact@v8
        with:
          pattern: ${{ inputs.name }}.build.*
          path: orch.work/build
          merge-multiple: true
      - uses: actions/download-artifact@v8
        if: needs.baseline.outputs.built == 'true'
        with:
          name: ${{ inputs.name }}.baseline
          path: orch.work/baseline
      # The newest release that has orch's index. This tag's own may exist already.
      - name: Download the last release
        id: last-release
        if: github.ref_type == 'tag'
        continue-on-error: true
        timeout-minutes: 5
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          import json, os, subprocess
          listing = ["list", "--exclude-drafts", "--exclude-pre-releases", "--json=tagName"]
          for release in json.loads(subprocess.check_output(["gh", "release", *listing])):
              download = ["gh", "release", "download", "--dir=orch.work/release"]
              tag = release["tagName"]
              if tag == os.environ["GITHUB_REF_NAME"]:
                  continue
              if subprocess.call([*download, "--pattern=release.json", "--", tag]) == 0:
                  subprocess.check_call([*download, "--pattern=*.tar.gz", "--pattern=*.zip", "--", tag])
                  os.rename("orch.work/release", "orch.work/baseline")
                  print(f"The summary compares with {tag}.")
                  break
      - name: Summarise
        id: summary
        run: |
          import os, subprocess, sys
          command = ["orch", "report", "orch.work/build", "--format=markdown"]
          report = None
          if os.path.isdir("orch.work/baseline"):
              report = subprocess.run([*command, "--baseline=orch.work/baseline"], stdout=subprocess.PIPE)
          if report is None or report.returncode:  # A baseline that cannot be read stops nothing.
              report = subprocess.run(command, stdout=subprocess.PIPE)
          with open(os.environ["GITHUB_STEP_SUMMARY"], "ab") as summary:
              summary.write(report.stdout)
          sys.exit(report.returncode)
      - name: Package
        id: package
        env:
          ALLOW_UNVERIFIED: ${{ inputs.allow-unverified }}
          LICENSES: ${{ inputs.licenses }}
        run: |
          import os, subprocess, sys
          command = ["orch", "package", "orch.work/build", "--out=orch.work/dist"]
          command += [f"--skip={glob}" for glob in os.environ["SKIP"].split()]
          lists = {"--recipe": "RECIPES", "--allow-unverified": "ALLOW_UNVERIFIED", "--license": "LICENSES"}
          for flag, name in lists.items():
              command += [f"{flag}={line}" for line in os.environ[name].splitlines() if line]
          sys.exit(subprocess.call(command))
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ inputs.name }}.dist
          path: orch.work/dist
          if-no-files-found: error
          overwrite: true
