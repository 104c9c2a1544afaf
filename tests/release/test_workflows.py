"""Replays the workflows' own scripts, each job in a checkout of its own.

actionlint and zizmor check the YAML. The few tests here that only read it check rules that span
several jobs, which no linter knows.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from functools import partial
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml

from tests.release.project import contents

WORKFLOWS = Path(__file__).parents[2] / ".github/workflows"
SETUP = "../actions/setup/action.yml"


def jobs(workflow):
    document = yaml.safe_load((WORKFLOWS / workflow).read_bytes())
    return document.get("jobs") or {"action": document["runs"]}


def steps(workflow):
    return [step for job in jobs(workflow).values() for step in job.get("steps", [])]


def replay(workflow, step_id, folder, shell=sys.executable, **variables):
    """Runs the script of the step with this id or name. `variables` stand in for its `env`."""
    (script,) = [s["run"] for s in steps(workflow) if step_id in (s.get("id"), s.get("name"))]
    assert "${{" not in script, "GitHub would run other text than this test does"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "RECIPES": "my recipes\n"} | variables
    subprocess.run([shell, "-c", script], cwd=folder, env=environment, umask=0o077, check=True)


@pytest.fixture
def checkout(released, tmp_path):
    return lambda job: (
        shutil.copytree(released / "my recipes", tmp_path / job / "my recipes").parent
    )


@pytest.mark.slow
def test_rows_built_apart_give_the_archives_of_one_run(released, checkout, tmp_path):
    output = tmp_path / "output"
    replay("build.yml", "plan", checkout("plan"), GITHUB_OUTPUT=str(output), RUNS_ON="x86*=big\n")
    rows = json.loads(output.read_text().removeprefix("matrix="))["include"]
    assert [row["runs_on"] for row in rows] == ["big", "ubuntu-24.04-arm"]

    gathering = checkout("package")
    for seed, row in enumerate(rows):
        job, arguments = checkout(row["name"]), [*row["args"], "--runner=embedded", "--jobs=1"]
        replay("build.yml", "build", job, ARGS=json.dumps(arguments), PYTHONHASHSEED=str(seed))
        shutil.copytree(job / "orch.work/build", gathering / "orch.work/build", dirs_exist_ok=True)
    replay("build.yml", "package", gathering, ALLOW_UNVERIFIED="", TZ="Asia/Tokyo")

    dist = (gathering / "orch.work/dist").rename(gathering / "dist")
    assert contents(dist, "*.gz") == contents(released / "dist", "*.gz") != {}
    replay("release.yml", "check", gathering, shell="bash")
    replay("release.yml", "notes", gathering)
    assert (gathering / "notes.md").read_text().count(".tar.gz` | passed | embedded |") == 4


def test_a_job_installs_its_row_s_emulators(tmp_path):
    (sudo := tmp_path / "sudo").write_text('#!/bin/sh\necho "$@" >>asked\n')
    sudo.chmod(0o755)
    install = partial(replay, "build.yml", "Install the emulators", tmp_path, PATH=str(tmp_path))
    install(PACKAGES="[]")
    assert not (tmp_path / "asked").exists()
    install(PACKAGES='["bochs", "bochs-term"]')
    assert (tmp_path / "asked").read_text().endswith("recommends bochs bochs-term\n")


def test_the_required_check_is_never_skipped_and_waits_for_every_job():
    """GitHub counts a skipped check as passed."""
    others = jobs("build.yml")
    check = others.pop("package")
    assert (check["if"], set(check["needs"])) == ("always()", set(others))


def test_the_required_check_fails_without_a_plan(tmp_path):
    replay("build.yml", "planned", tmp_path, PLAN="success")
    with pytest.raises(subprocess.CalledProcessError):
        replay("build.yml", "planned", tmp_path, PLAN="failure")


@pytest.mark.slow
def test_the_summary_compares_with_what_the_base_branch_could_build(released, checkout, tmp_path):
    base, gathering = checkout("baseline"), checkout("package")
    recipe = base / "my recipes/demo.yaml"
    recipe.write_text(recipe.read_text().replace("k: 2", "k: 3"))
    (base / "orch.work/baseline/demo").mkdir(parents=True)
    (base / "orch.work/baseline/demo/aarch64-neon").write_text("This file fails two builds.")
    with pytest.raises(subprocess.CalledProcessError):
        replay("build.yml", "Build the base branch", base)
    [step] = [each for each in steps("build.yml") if each.get("name") == "Build the base branch"]
    assert step["continue-on-error"], "otherwise the job would end here, and upload nothing"

    def summarise():
        page = tmp_path / "summary.md"
        page.write_text("")
        replay("build.yml", "summary", gathering, GITHUB_STEP_SUMMARY=str(page))
        return page.read_text()

    shutil.copytree(released / "build", gathering / "orch.work/build")
    alone = summarise()
    assert ("4 passed" in alone, "baseline" in alone) == (True, False)
    for path in base.glob("orch.work/baseline/**/manifest.json"):
        downloaded = gathering / path.relative_to(base)
        downloaded.parent.mkdir(parents=True)
        shutil.copy(path, downloaded)
    compared = summarise()
    assert "| demo/x86_64-sse2/speed | mm | changed |" in compared
    assert "| demo/aarch64-neon/speed | (library) | added |" in compared


def test_the_setup_action_installs_the_versions_that_it_recorded(tmp_path):
    output = tmp_path / "output"
    replay(SETUP, "record", tmp_path, GITHUB_OUTPUT=str(output))
    (line,) = output.read_text().splitlines()
    versions = line.removeprefix("versions=")
    assert f"ziglang=={version('ziglang')}" in versions.split()

    # In place of pip, a module that lists the constraints which it is given.
    (tmp_path / "pip.py").write_text(
        "import sys\n"
        "files = [a.partition('=')[2] for a in sys.argv if a.startswith('--constraint=')]\n"
        "open('given', 'w').write(' '.join(open(file).read() for file in files))"
    )
    (tmp_path / "my pins.txt").write_text("numpy<9")
    places = {"RUNNER_TEMP": str(tmp_path), "GITHUB_ACTION_PATH": str((WORKFLOWS / SETUP).parent)}
    places |= {"PYTHONPATH": str(tmp_path), "PIP_DRY_RUN": "1", "PIP_NO_INDEX": "1"}
    replay(SETUP, "install", tmp_path, VERSIONS=versions, CONSTRAINTS="my pins.txt", **places)
    assert (tmp_path / "given").read_text().split() == [*versions.split(), "numpy<9"]


@pytest.mark.parametrize("name", [name for name in jobs("build.yml") if name != "plan"])
def test_every_job_gets_the_same_files_and_tools_as_the_plan(name):
    def inputs(job, action):
        """Of the job's first step that uses `action`."""
        steps = jobs("build.yml")[job]["steps"]
        return next(step["with"] for step in steps if action in step.get("uses", ""))

    assert inputs(name, "actions/checkout").items() >= inputs("plan", "actions/checkout").items()
    assert "needs.plan.outputs.versions" in inputs(name, "actions/setup")["versions"]


def test_every_input_is_used():
    text = (WORKFLOWS / "build.yml").read_text()
    declared = yaml.load(text, yaml.BaseLoader)["on"]["workflow_call"]["inputs"]
    assert set(re.findall(r"\binputs\.([\w-]+)", text)) == set(declared)


def test_a_runners_name_stays_text_in_the_notes(tmp_path):
    build = {"archive": "a.zip", "verification": {"status": "passed", "runner": "[a](b)|\n# c"}}
    (tmp_path / "dist").mkdir()
    (tmp_path / "dist/release.json").write_text(json.dumps({"builds": [build]}))
    replay("release.yml", "notes", tmp_path)
    row = (tmp_path / "notes.md").read_text().splitlines()[-1]
    assert row == "| `a.zip` | passed | &#91;a&#93;&#40;b&#41;&#124;&#10;&#35; c |"


@pytest.mark.slow
@pytest.mark.needs("bash", "python3")
def test_a_runners_own_python_becomes_the_jobs(tmp_path):
    places = {"RUNNER_TEMP": str(tmp_path), "GITHUB_PATH": str(tmp_path / "path")}
    replay(SETUP, "own-python", tmp_path, shell="bash", **places)
    python = Path((tmp_path / "path").read_text().strip(), "python")
    assert str(tmp_path) in subprocess.check_output([python, "-m", "pip", "-V"], text=True)


# A release is the file `body` and the folder `assets`.
GH = """#!/usr/bin/env bash
set -e
case $2 in
view) cat body ;;
create) test ! -e body; cp "$5" body; mkdir assets; cp "${@:8}" assets ;;
upload) test "$3" = --; mkdir -p assets; ln "${@:5}" assets ;;
edit) cp "$4" body ;;
esac
"""


@pytest.mark.needs("bash")
@pytest.mark.parametrize("written", [None, "My own $(notes)"])
def test_a_release_is_published_whether_or_not_it_exists(tmp_path, written):
    (tmp_path / "gh").write_text(GH)
    (tmp_path / "gh").chmod(0o755)
    (tmp_path / "dist").mkdir()
    if written:
        (tmp_path / "body").write_text(written)
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "GITHUB_REF_NAME": "v1"}
    (tmp_path / "notes.md").write_text("table")
    (tmp_path / "dist/a.zip").write_text("archive")
    replay("release.yml", "publish", tmp_path, "bash", SHELLOPTS="errexit", **variables)
    assert (tmp_path / "assets/a.zip").read_text() == "archive"
    lines = [line for line in (tmp_path / "body").read_text().splitlines() if line]
    assert lines == [*filter(None, [written]), "table"]
